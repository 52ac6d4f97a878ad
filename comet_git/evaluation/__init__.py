"""Internal. Planning and running trials."""
