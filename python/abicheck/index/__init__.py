"""The user's package index: its settings, its releases, and ranged reads of its wheels."""
