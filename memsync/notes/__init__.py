"""Pure functions of bytes: headers, the union merge, the index and secrets."""
