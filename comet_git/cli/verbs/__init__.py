"""Internal. One module per verb, each with a `command`; `task_new` is `task new`."""
