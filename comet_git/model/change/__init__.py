"""Internal. A change's state, and the events that move it."""
