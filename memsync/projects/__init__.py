"""Finding, keying, adopting and detaching projects."""
