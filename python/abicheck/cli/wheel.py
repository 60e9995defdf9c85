"""check that wheels keep the promises of their names and metadata"""

import argparse

from abicheck.cli import shared

EXAMPLES = """\
examples:
  abicheck wheel dist/*.whl                   needs no torch, and installs nothing
  abicheck wheel dist --torch 2.9 --gpu sm_80 --gpu H100 --strict --format junit
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("wheels", nargs="+", metavar="WHEEL", help="a wheel, or a folder of them")
    for option, name, what in (
        ("--torch", "VERSION", "torch release"),
        ("--gpu", "GPU", "GPU or architecture"),
    ):
        parser.add_argument(
            option,
            action="append",
            default=[],
            metavar=name,
            help=f"a {what} that must be supported, in place of the configured ones; repeatable",
        )
    shared.add_config(parser)
    shared.add_output(parser)


def execute(options: argparse.Namespace) -> int:
    from abicheck.qa.command import check_wheels
    from abicheck.scanning import config
    from abicheck.sources.live.gpus import architecture

    wanted = config.load(options.config)
    torch = tuple(dict.fromkeys(map(config.release, options.torch)))
    gpus = tuple(dict.fromkeys(map(architecture, options.gpu)))
    wanted = wanted._replace(
        torch=torch or wanted.torch, gpus=gpus or wanted.gpus, asked=(*torch, *map(str, gpus))
    )
    return shared.emit(check_wheels(options.wheels, wanted, options.progress), options)
