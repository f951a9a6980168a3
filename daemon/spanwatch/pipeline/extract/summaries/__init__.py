"""Reads final answers for admissions of trouble."""
