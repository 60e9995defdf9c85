"""vLLM's compile cache, which also holds Inductor's and Triton's."""
