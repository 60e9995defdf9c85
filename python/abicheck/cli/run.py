"""run a job, repair its build caches as it loads from them, and explain its failures"""

from __future__ import annotations

import argparse
import os
import sys

from abicheck.system.errors import AbicheckError

EXAMPLES = """\
examples:
  abicheck run -- deepspeed train.py --deepspeed ds_config.json
  abicheck run -- torchrun --nproc-per-node 8 train.py
  ABICHECK=check abicheck run -- python train.py      diagnose, but write nothing

This puts the hook, a small part of abicheck, into each Python process that the command starts.
If the job dies of SIGBUS, SIGILL or SIGSEGV, the caches are scanned. The exit status is the job's.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND")


def execute(options: argparse.Namespace) -> int:
    from abicheck.hook import variables

    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command or not command[0]:
        raise AbicheckError("run needs a command, as in: abicheck run -- python train.py")
    environment = {**os.environ, **variables.for_jobs(os.environ.get("PYTHONPATH"))}
    try:
        if sys.platform == "win32":
            from abicheck.cli import windows_job

            return windows_job.run(command, environment)
        from abicheck.cli import posix_job

        posix_job.become(command, environment)
    except OSError as error:
        raise AbicheckError(f"{command[0]}: {error.strerror}") from None
