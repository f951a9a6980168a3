"""A simulated fleet of agents, and the demonstration that plays it to a daemon."""
