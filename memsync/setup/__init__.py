"""The rest of a Claude Code set-up: what `carry` syncs, and what must wait for approval when it arrives."""
