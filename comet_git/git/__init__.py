"""Internal. The only door to Git."""
