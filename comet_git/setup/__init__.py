"""Internal. Getting a repository ready: init, hooks, doctor, demo."""
