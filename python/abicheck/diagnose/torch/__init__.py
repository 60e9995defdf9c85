"""torch's releases and builds, and what it means when a binary does not fit them."""
