"""One reader for each task format. Each makes documents in the shape of `schemas/task.json`."""
