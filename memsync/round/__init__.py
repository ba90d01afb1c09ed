"""The round: `steps` has its order, and the rest serves one step each."""
