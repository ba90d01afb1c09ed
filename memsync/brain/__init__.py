"""Pure: what goes into the Brain, and what a search finds. The engine does the reading and writing."""
