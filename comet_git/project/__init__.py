"""Internal. A commit's config, Skills and tasks."""
