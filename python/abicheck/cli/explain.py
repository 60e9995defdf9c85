"""name the cause of the failure in a log"""

import argparse
import sys

from abicheck.cli import shared
from abicheck.system.errors import AbicheckError

EXAMPLES = """\
examples:
  abicheck explain slurm-1234.out
  python train.py 2>&1 | abicheck explain
  abicheck explain --no-local their-report.txt        a log from another machine

exit status: 1 a cause was found, 0 no known cause
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="the log (default: standard input)")
    parser.add_argument(
        "--no-local", action="store_true", help="go by the log alone, not by this machine"
    )
    shared.add_python(parser)
    shared.add_output(parser)


def execute(options: argparse.Namespace) -> int:
    from abicheck.kinds.table import KINDS
    from abicheck.logs import command, source
    from abicheck.scanning.of_log import explain_here

    file, progress = options.file or "-", options.progress
    if file == "-" and sys.stdin is None:
        raise AbicheckError("explain needs a log file, or one on standard input")
    if file == "-" and sys.stdin.isatty():
        progress.say("paste the log, then end the input (Ctrl-D; on Windows Ctrl-Z and Enter)")
    blocks = source.blocks(file, progress)
    report = (
        command.explain(blocks) if options.no_local else explain_here(blocks, options.python, KINDS)
    )
    return shared.emit(report, options)
