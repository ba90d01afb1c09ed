"""The commands. Each module has a `COMMANDS` list."""
