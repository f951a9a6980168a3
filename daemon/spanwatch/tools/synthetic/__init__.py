"""Made-up runs as GenAI spans, for the demo, drills and rule tests."""
