"""Read the spans of each agent library, and reduce them to steps."""
