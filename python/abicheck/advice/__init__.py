"""The one adviser: it turns needs into remedies, and `spell/` turns those into commands."""
