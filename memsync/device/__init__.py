"""One machine's installation: its folders, settings, lock and state."""
