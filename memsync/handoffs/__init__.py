"""Conversations that wait on the remote for another device."""
