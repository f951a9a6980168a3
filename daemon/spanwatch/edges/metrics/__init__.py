"""Prometheus series, read from the state of the pipeline at each scrape."""
