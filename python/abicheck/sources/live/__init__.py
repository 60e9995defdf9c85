"""The machine that abicheck runs on."""
