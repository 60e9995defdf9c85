"""Evidence to findings. One file per family; `catalogue` puts them in order."""
