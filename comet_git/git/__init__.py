"""Internal. All access to Git."""
