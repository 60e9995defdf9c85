"""repair broken build caches, or cure installed packages; --undo takes either back"""

from __future__ import annotations

import argparse
import sys
from functools import partial

from abicheck.cli import shared
from abicheck.system.errors import AbicheckError
from abicheck.system.text import printable

EXAMPLES = """\
examples:
  abicheck repair                             this interpreter's caches
  abicheck repair ~/.cache/torch_extensions --dry-run
  abicheck repair --undo                      put this interpreter's old files back
  abicheck repair --packages --dry-run        which releases would cure this environment?
  abicheck repair --packages                  install those, and verify the result
  abicheck repair --source ~/bitsandbytes     build its library for this CUDA and GPU
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="a cache or one entry (default: the interpreter's caches)",
    )
    parser.add_argument("--dry-run", action="store_true", help="show the plan and its commands")
    parser.add_argument(
        "--undo", action="store_true", help="put back what the latest repair replaced"
    )
    parser.add_argument(
        "--break-locks", action="store_true", help="also free locks that cannot be proved dead"
    )
    parser.add_argument(
        "--source",
        metavar="CHECKOUT",
        help="rebuild the installed bitsandbytes' library from this checkout, with CMake",
    )
    parser.add_argument(
        "--packages",
        action="store_true",
        help="cure the installed packages instead, using your package index",
    )
    parser.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="NAME",
        help="with --packages, leave this distribution as it is; repeatable",
    )
    parser.add_argument(
        "-y",
        "--yes",
        action="store_true",
        help="with --packages, do not ask before replacing torch, fetching over 1 GB, "
        "or changing packages that are in use",
    )
    shared.add_python(parser)
    shared.add_what_ifs(parser)
    shared.add_output(parser)


def execute(options: argparse.Namespace) -> int:
    from abicheck.repair import command, undo
    from abicheck.repair.options import Options
    from abicheck.system import process
    from abicheck.system.progress import Progress

    process.end_children_on_signals()
    if options.packages:
        return _cure_packages(options)
    if options.keep:
        raise AbicheckError("--keep needs --packages: a plain repair changes no package")
    runtime = shared.runtime_of(options)
    how = Options(options.dry_run, options.break_locks, say=Progress().say)
    if options.source is not None:
        from abicheck.packages import BUILT_FROM_CHECKOUT, own_module

        rebuild = own_module(BUILT_FROM_CHECKOUT, "rebuild")
        if options.paths:
            raise AbicheckError("--source takes no PATH: it rebuilds the installed bitsandbytes")
        if options.undo:
            return shared.emit(rebuild.undo(runtime, how), options)
        return shared.emit(rebuild.repair(options.source, runtime, how), options)
    act = undo.undo if options.undo else command.repair
    return shared.emit(act(options.paths, runtime, how), options)


def _cure_packages(options: argparse.Namespace) -> int:
    from abicheck.cure import command
    from abicheck.system.progress import Progress

    if options.paths or options.source or options.break_locks:
        raise AbicheckError(
            "--packages cures a whole environment, so it takes no PATH, --source or --break-locks; "
            "name the environment with --python"
        )
    say, read = Progress().say, partial(shared.runtime_of, options)
    if options.undo:
        report = command.undo(read, options.dry_run, say)
    else:
        is_watched = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
        ask = _ask if is_watched and not options.yes else None
        report = command.repair(read, options.keep, options.dry_run, say, ask)
    return shared.emit(report, options)


def _ask(question: str) -> bool:
    """Put a question on the terminal. Anything but a yes is a no, the end of the input too."""
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
