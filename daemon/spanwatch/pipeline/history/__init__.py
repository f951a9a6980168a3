"""The kept runs: how they are packed and asked for, and what other rules can find in them."""
