"""Pure: what the garden sends to the model, and what it makes of the answer."""
