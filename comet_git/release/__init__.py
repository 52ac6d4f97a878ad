"""Internal. Publishing a Skill, and bundling its evidence."""
