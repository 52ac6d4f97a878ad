"""Internal. Trials as traces, for other services."""
