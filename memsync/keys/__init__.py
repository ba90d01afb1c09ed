"""Pure: keys, folder names, origins and links."""
