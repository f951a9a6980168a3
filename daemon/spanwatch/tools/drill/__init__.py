"""Prove that monitoring works by showing it faults."""
