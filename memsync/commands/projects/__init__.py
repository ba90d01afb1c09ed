"""Correcting which directory is which project, and choosing what syncs."""
