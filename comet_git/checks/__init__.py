"""One runner for the checks of tasks, rubrics and the loop."""
