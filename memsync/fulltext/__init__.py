"""Finding notes: `text` says what is searched, and `index` keeps it in SQLite."""
