"""Internal. Pure arithmetic over trials: metrics, rubric, attribution."""
