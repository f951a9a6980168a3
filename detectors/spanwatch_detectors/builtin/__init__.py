"""The detectors that ship with spanwatch. They use the same interface as a plug-in."""
