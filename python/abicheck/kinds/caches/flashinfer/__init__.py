"""The modules that FlashInfer builds on first use."""
