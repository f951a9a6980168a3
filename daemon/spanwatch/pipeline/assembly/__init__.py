"""Gather steps into runs, and measure each run."""
