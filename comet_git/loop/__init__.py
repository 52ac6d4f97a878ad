"""Internal. The Builder and Verifier acceptance loop."""
