"""Committing, merging and checking out; epochs and recovery."""
