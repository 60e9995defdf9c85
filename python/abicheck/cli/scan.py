"""judge build caches, folders, binaries or wheels, without running them"""

import argparse

from abicheck.cli import shared
from abicheck.system.errors import AbicheckError

EXAMPLES = """\
examples:
  abicheck scan                               this interpreter's caches and installed packages
  abicheck scan --confirm                     also import each package, to be sure
  abicheck scan ~/.cache/torch_extensions     a build cache
  abicheck scan build/my_op.so --python /opt/conda/bin/python --format json
  abicheck scan build/ --runtime node.zip     will it load on the compute nodes?
  abicheck scan --torch 2.9                   what would an upgrade break?
  abicheck scan torchvision.whl --with torch.whl      Windows wheels too, from Linux
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="a cache, folder, binary or wheel (default: the interpreter's caches and packages)",
    )
    which = parser.add_mutually_exclusive_group()
    shared.add_python(which)
    which.add_argument("--runtime", metavar="FILE", help="judge against this `abicheck snapshot`")
    parser.add_argument(
        "--with",
        dest="also",
        action="append",
        default=[],
        metavar="WHEEL|DIR",
        help="take this wheel or site-packages folder as installed too; repeatable",
    )
    parser.add_argument(
        "--torch", metavar="VERSION", help="judge for this torch release, such as 2.9"
    )
    parser.add_argument(
        "--confirm",
        action="store_true",
        help="also import the native packages and those that you installed, which runs them; "
        "what happens overrules the prediction",
    )
    shared.add_what_ifs(parser)
    shared.add_config(parser)
    shared.add_output(parser)


def execute(options: argparse.Namespace) -> int:
    from abicheck.kinds.table import KINDS
    from abicheck.scanning import config
    from abicheck.scanning.entry import scan
    from abicheck.sources.request import Request
    from abicheck.system import process

    wanted = config.load(options.config)
    what_ifs = (options.torch, options.gpu or (), options.driver)
    request = Request(options.paths, options.python, options.runtime, options.also, *what_ifs)
    if options.confirm:
        process.end_children_on_signals()
    try:
        report = scan(request._replace(confirm=options.confirm), KINDS, options.progress)
    except KeyboardInterrupt:
        process.stop_all()
        raise
    report = config.applied(wanted, report)
    if not options.paths:
        was_named = options.python or options.runtime or options.also
        report = shared.without_false_comfort(report, may_refuse=not was_named)
    status = shared.emit(report, options, may_hold_secrets=False)
    # This imports most of abicheck, which the scan does while it waits for the interpreter.
    from abicheck.scanning import idle_paths

    if options.paths and not report.exit_status() and (why := idle_paths.complaint(report)):
        raise AbicheckError(why)
    return status
