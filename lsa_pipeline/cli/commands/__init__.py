"""One module or package for each command. It defines a Click command with the module's own name."""
