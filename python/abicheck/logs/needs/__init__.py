"""Works out from the rest of a log what a rule's finding needs, which `advice/` then meets."""
