"""How dependable an agent is over repeated runs of the same tasks."""
