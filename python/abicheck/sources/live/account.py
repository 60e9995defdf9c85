"""The user who runs abicheck."""

import getpass
import os

from abicheck.machine.runtime import Account


def read_account() -> Account:
    try:
        name = getpass.getuser()
    except (KeyError, ImportError, OSError):  # A container's user often has no name.
        name = f"uid_{os.getuid()}" if hasattr(os, "getuid") else "unknown_user"
    # `tempfile.gettempdir` writes a file to find its folder, and a scan writes nothing.
    folders = [*map(os.environ.get, ("TMPDIR", "TEMP", "TMP")), "/tmp", "/var/tmp", "/usr/tmp"]
    temporary = next((f for f in folders if f and os.access(f, os.W_OK | os.X_OK)), os.curdir)
    return Account(name, os.path.expanduser("~"), temporary)
