"""One folder for each operating system, with its loader and its own diagnoses."""
