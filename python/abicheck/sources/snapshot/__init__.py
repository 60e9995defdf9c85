"""A runtime saved to a file, and scans against one. docs/api.md describes the format."""
