"""The commands that work beside the daemon."""
