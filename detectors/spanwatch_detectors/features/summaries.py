"""What the signals that depend on the reading of final answers share."""

SUMMARY_REVISION = 1
"""The `revision` of each signal that reads `admissions` or `claims_success`. Raise it when the reader changes."""
