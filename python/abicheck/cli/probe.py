"""check the live runtime: libstdc++, the driver, kernels, copies and collectives"""

import argparse

from abicheck.cli import shared

EXAMPLES = """\
examples:
  abicheck probe
  CUDA_VISIBLE_DEVICES=2,3 abicheck probe --require-gpu
  torchrun --nproc-per-node 8 -m abicheck probe       one report for all ranks
  deepspeed --module abicheck probe                   the same
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--join",
        action=argparse.BooleanOptionalAction,
        help="wait up to --timeout for the ranks that RANK and WORLD_SIZE describe, and make one "
        "report (default: only if a launcher started this process)",
    )
    add_checks(parser)


def add_checks(parser: argparse.ArgumentParser) -> None:
    """Add the options that `doctor` shares. It always reports on one machine alone."""
    parser.add_argument("--require-gpu", action="store_true", help="fail if there is no GPU")
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=60,
        metavar="SECONDS",
        help="the time limit of each check (default: 60)",
    )
    # DeepSpeed and torch.distributed.launch pass this, and set LOCAL_RANK to the same number.
    parser.add_argument("--local_rank", "--local-rank", type=int, help=argparse.SUPPRESS)
    shared.add_python(parser)
    shared.add_output(parser)


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) <= 86400:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds up to a day")
    return float(text)


def execute(options: argparse.Namespace) -> int:
    from abicheck.probe import launcher

    joins = launcher.launched_as_ranks() if options.join is None else options.join
    notice = launcher.Notice() if joins else None

    from abicheck.probe import command
    from abicheck.probe.session import Settings

    scene = shared.scene_of(options)
    settings = Settings(options.timeout, options.require_gpu, options.progress.say)
    report = (
        command.probe_as_rank(scene, settings, notice) if notice else command.probe(scene, settings)
    )
    if report and not joins and options.join is None and launcher.has_rank_variables():
        report = command.noting_other_ranks(report)
    # A rank that exited with an error would have the launcher stop rank 0 before it reports.
    return shared.emit(report, options) if report else 0
