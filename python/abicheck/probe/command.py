"""`abicheck probe`, alone or as one of many ranks."""

import contextlib
import socket
import threading
from dataclasses import replace
from typing import Any

from abicheck.diagnose.scene import Scene
from abicheck.findings import Check, Report, rewritten
from abicheck.probe import compare
from abicheck.probe.launcher import Notice
from abicheck.probe.local import LocalProbe
from abicheck.probe.session import Settings
from abicheck.probe.team import Ranks
from abicheck.sources.snapshot import codec
from abicheck.system import process
from abicheck.system.errors import AbicheckError


def probe(scene: Scene, settings: Settings) -> Report:
    local = LocalProbe(scene, settings)
    try:
        local.run()
    except KeyboardInterrupt:
        process.stop_all()
        raise
    return local.report()


def noting_other_ranks(report: Report) -> Report:
    """Add a line which says that the report covers only this machine, although RANK is set."""
    why = "RANK is set, but no launcher started this probe; give every rank --join for one report"
    return replace(report, checks=(*report.checks, Check("ranks", "skipped", why)))


def probe_as_rank(scene: Scene, settings: Settings, notice: Notice) -> Report | None:
    """Probe as one rank of a launch. Rank 0 returns the combined report, and others None."""
    team = Ranks(settings.timeout, notice)
    local = LocalProbe(
        scene, settings if team.rank == 0 else replace(settings, say=lambda _: None), team
    )
    worker = threading.Thread(target=_run_in_thread, args=(local,), daemon=True)
    worker.start()
    try:
        while worker.is_alive() and not notice.has_run_out(Notice.TO_WORK):
            worker.join(0.1)
        report = local.report()
        traits = compare.traits_of(scene.runtime, local.facts)
        # A crashing child can print a NUL, which the decoder would refuse.
        sent = rewritten(report, lambda text: text.replace("\0", "\\0")).to_dict()
        gathered = team.gather("report", [socket.gethostname(), traits, sent], Notice.TO_GATHER)
        if team.rank != 0:
            return None
        silent = {rank: team.host_of(rank) for rank in range(team.size) if rank not in gathered}
    except RuntimeError as error:
        why = str(error).partition("\n")[0]
        raise AbicheckError(
            f"rank {team.rank} lost the launch's store, on rank 0's machine: {why}"
        ) from None
    finally:
        process.stop_all()
    ranks = {
        rank: compare.RankReport(host, theirs, _decoded(report, fields))
        for rank, (host, theirs, fields) in gathered.items()
    }
    return compare.combine(ranks, silent)


def _run_in_thread(local: LocalProbe) -> None:
    # If the store is lost, the main thread will find that out too, and report it.
    with contextlib.suppress(KeyboardInterrupt, RuntimeError):
        local.run()


def _decoded(ours: Report, fields: dict[str, Any]) -> Report:
    """Rebuild a rank's report. It is sent as JSON, since the store is open to the network."""
    theirs: Report = codec.decode(Report, fields, "a rank's report")
    # These paths are on that rank's machine, and one finding will stand for many machines.
    findings = tuple(replace(finding, path=None, tried=()) for finding in theirs.findings)
    return replace(ours, findings=findings, checks=theirs.checks)
