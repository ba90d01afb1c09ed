"""The round, adoption, history and status: the only code that knows the order of things."""
