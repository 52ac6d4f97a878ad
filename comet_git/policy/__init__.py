"""Internal. Pure rules: verdicts and the loop's transitions."""
