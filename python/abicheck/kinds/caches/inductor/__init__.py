"""The cache of torch.compile."""
