"""Internal. Values that every layer shares; no I/O."""
