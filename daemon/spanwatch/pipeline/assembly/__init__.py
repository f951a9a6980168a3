"""Gather spans into runs, and measure each run."""
