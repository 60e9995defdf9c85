"""run a job, repair its build caches as it loads from them, and explain its failures"""

import argparse
import errno
import os
import sys

from abicheck.cli import streams
from abicheck.system.errors import AbicheckError
from abicheck.system.text import printable

EXAMPLES = """\
examples:
  abicheck run -- deepspeed train.py --deepspeed ds_config.json
  abicheck run -- torchrun --nproc-per-node 8 train.py
  ABICHECK=check abicheck run -- python train.py      diagnose, but write nothing

This puts the hook, a small part of abicheck, into each Python process that the command starts.
If one dies of SIGABRT, SIGBUS, SIGILL or SIGSEGV, its environment is scanned. The exit status is
the job's, or as in a shell, 127 if the command is not found and 126 if it cannot be executed.
"""
_CANNOT_EXECUTE, _NOT_FOUND = 126, 127


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND")


def execute(options: argparse.Namespace) -> int:
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        raise AbicheckError("run needs a command, as in: abicheck run -- python train.py")
    try:
        if not command[0]:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        if sys.platform == "win32":
            from abicheck.cli.run import windows_job

            return windows_job.run(command)
        from abicheck.cli.run import posix_job

        posix_job.become(command)
    except OSError as error:
        streams.complain(f"abicheck: {printable(command[0])}: {error.strerror}")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_EXECUTE
