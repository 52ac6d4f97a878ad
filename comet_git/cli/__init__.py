"""Internal. The command line: parsing and the error boundary, no logic."""
