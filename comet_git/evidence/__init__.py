"""Internal. The ledger, its sync and its signatures."""
