"""One module for each agent library's way of writing spans."""
