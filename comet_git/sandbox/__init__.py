"""Internal. Where a process runs."""
