"""Internal. Judging past commits, tags and pushes again."""
