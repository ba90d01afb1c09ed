"""The one way to keep a folder outside the store in step with one inside it."""
