"""Internal. One check vocabulary and runner, for tasks and the loop."""
