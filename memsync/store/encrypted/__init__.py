"""Format 2: one more `Remote`, around any other, which leaves it only ciphertext. See docs/reference/format.md."""
