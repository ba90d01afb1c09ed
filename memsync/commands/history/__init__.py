"""Reading history, and adding to it or replacing it by hand."""
