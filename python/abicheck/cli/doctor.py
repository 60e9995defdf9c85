"""scan, check the toolchain and probe, in one report with personal names masked"""

import argparse

from abicheck.cli import probe, shared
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
    from abicheck.probe.doctor import examine
    from abicheck.probe.session import Settings
    from abicheck.report.masking import Mask
    from abicheck.sources.live.interpreter import UnnamedEnvironmentError

    mask, progress = Mask.of_this_machine(), options.progress
    settings = Settings(
        options.timeout, options.require_gpu, lambda text: progress.say(mask.text(text))
    )
    try:
        report = examine(shared.scene_of(options, as_a_whole=True), settings, progress)
    except UnnamedEnvironmentError:
        raise  # Its command has to be pasted as it is.
    except (AbicheckError, OSError) as error:
        raise AbicheckError(mask.text(str(error))) from None
    return shared.emit(shared.without_false_comfort(mask.report(report), may_refuse=False), options)
