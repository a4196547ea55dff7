"""What the process may use, and how it is set up: cores, memory, caches and the accelerator."""
