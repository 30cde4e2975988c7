"""One module for each command. It defines a function, or a group of them, of its own name."""
