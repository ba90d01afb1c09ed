"""`brain`, `name` and `promote`."""
