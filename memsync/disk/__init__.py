"""One way to scan a folder and one way to change it."""
