"""The git repository: objects, tree merge, remote and packs."""
