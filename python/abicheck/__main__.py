"""The program: `abicheck`, and `python -m abicheck`."""

import os
import sys


def main() -> int:
    """Run the command line, with the standard library first on the path.

    Otherwise a select.py in the current folder or on PYTHONPATH would stand in for that module.
    """
    home = os.path.dirname(getattr(os, "__file__", ""))
    sys.path.sort(key=lambda entry: entry != home and not entry.endswith(("lib-dynload", "DLLs")))
    from abicheck.cli import program

    return program()


if __name__ == "__main__":
    sys.exit(main())
