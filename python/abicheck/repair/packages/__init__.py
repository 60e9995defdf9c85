"""`repair --packages`: one checked plan for the installed packages, carried out undoably."""
