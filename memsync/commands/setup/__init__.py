"""Carrying the rest of a set-up, and approving what arrives."""
