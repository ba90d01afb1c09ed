"""The user's own repositories: root, worktrees, origin and excludes."""
