"""Internal. One interface for every role, one adapter per agent program."""
