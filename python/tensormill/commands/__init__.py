"""The `tensormill` command. `main` reads the arguments, and imports the module of the one command that they name."""
