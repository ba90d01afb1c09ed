"""The remote: what a round needs of it, and the transports that reach it."""
