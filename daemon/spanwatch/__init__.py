"""spanwatch: alerts on AI agents. The command line is its interface, and `spanwatch.faults` its only public module."""
