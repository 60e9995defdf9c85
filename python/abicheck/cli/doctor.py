"""scan, check the toolchain and probe, in one report with personal names masked"""

from __future__ import annotations

import argparse

from abicheck.cli import probe
from abicheck.cli.shared import emit
from abicheck.system.errors import AbicheckError

EXAMPLES = """\
examples:
  abicheck doctor
  abicheck doctor --format markdown > report.md       for a bug report

Home folders, your user name and this machine's name are masked in every format. Other names
stay, so read the report before you post it.
"""

configure = probe.add_checks


def execute(options: argparse.Namespace) -> int:
    from abicheck.diagnose.scene import Scene
    from abicheck.kinds.table import KINDS
    from abicheck.probe.doctor import examine
    from abicheck.probe.session import Settings
    from abicheck.report.masking import Mask
    from abicheck.sources.live.interpreter import UnnamedEnvironmentError, choose
    from abicheck.sources.live.read import read_machine
    from abicheck.system.progress import Progress

    mask, progress = Mask.of_this_machine(), Progress()
    settings = Settings(
        options.timeout, options.require_gpu, lambda text: progress.say(mask.text(text))
    )
    try:
        python = choose(options.python, as_a_whole=True)
        report = examine(Scene(read_machine(python), KINDS), settings, progress)
    except UnnamedEnvironmentError:
        raise  # Its command has to be pasted as it is.
    except (AbicheckError, OSError) as error:
        raise AbicheckError(mask.text(str(error))) from None
    return emit(mask.report(report), options)
