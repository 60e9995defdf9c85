"""Log text to evidence, and evidence to the same findings that a scan gives."""
