"""What `abicheck probe` reports when the check in probe_child.py fails."""

CODE = "bitsandbytes-setup/probe-failed"
MESSAGE = "bitsandbytes' kernels fail on this GPU, where torch's work"
