"""Judge a daemon's kept runs under other rules."""
