"""The stage keyed by agent: run facts in, alert transitions out. No I/O, and time is an argument."""
