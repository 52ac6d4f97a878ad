"""Internal. The pure rules of the acceptance loop."""
