"""All that is known about Claude Code."""
