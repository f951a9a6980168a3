"""Tools for changing rules safely: checks, tests on a simulated clock, and tests made from alerts."""
