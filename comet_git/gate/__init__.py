"""Internal. What a commit or a push must show."""
