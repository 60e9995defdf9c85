"""One folder for each build cache, with its entries, their faults and their repair."""
