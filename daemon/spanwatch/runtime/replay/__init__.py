"""The runtime for span files."""
