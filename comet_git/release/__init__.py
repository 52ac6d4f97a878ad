"""Internal. Approving, publishing and auditing."""
