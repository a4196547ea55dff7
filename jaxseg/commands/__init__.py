"""One module for each command. Each is also the Python function of the same name."""
