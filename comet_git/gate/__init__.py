"""Internal. The gate: judging commits and pushes against the policy and the ledger."""
