"""What several kinds of cache have in common."""
