"""Alerts: one for each incident."""
