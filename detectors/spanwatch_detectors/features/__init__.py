"""Reductions of runs that several detectors share."""
