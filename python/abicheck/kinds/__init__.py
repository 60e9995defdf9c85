"""The platforms, caches and packages that have rules of their own."""
