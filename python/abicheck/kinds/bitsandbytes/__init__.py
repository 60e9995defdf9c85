"""bitsandbytes: which of its libraries it picks, and how to build another."""
