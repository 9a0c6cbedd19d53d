"""One module for each command: it declares the flags, calls the tool, and prints the result."""
