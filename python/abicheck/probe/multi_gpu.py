"""The checks that involve several GPUs or ranks: copies between GPUs, and all-reduces."""

import os
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from abicheck.findings import Evidence, Fix
from abicheck.probe import verdicts
from abicheck.probe.child import Result
from abicheck.probe.session import Session

# A failed all-reduce is tried again with each set of variables. If one set helps, the text beside
# it names the part that is at fault.
_RETRIES = (
    (
        {"NCCL_NVLS_ENABLE": "0"},
        "NVLink SHARP, which needs a fabric manager that matches the driver",
    ),
    ({"NCCL_NVLS_ENABLE": "0", "NCCL_P2P_DISABLE": "1"}, "the peer-to-peer links between the GPUs"),
)


def peer_copies(session: Session, working: list[int] | None) -> None:
    """Copy only between GPUs that work alone, so that a bad GPU does not fail the others."""
    peers = [device for device in working or () if not session.devices[device].is_mig]
    if len(peers) < 2:
        session.results.append(Result("peer-copy", "skipped", _why_no_peers(session, working)))
        return
    session.settings.say("checking copies between GPUs")
    sources = peers
    while sources:  # a child stops at its first failure, and a new one goes on from there
        results = session.ask("peer_copy", "peer-copy", device=sources[0], peers=peers)
        session.results += results
        done = {sources[0], *(result.device for result in results)}
        sources = [source for source in sources if source not in done]


def _why_no_peers(session: Session, working: list[int] | None) -> str:
    if len(session.devices) == 1:
        return "there is only one GPU"
    if working is None:
        return "another rank copies between this machine's GPUs"
    if len(working) > 1:
        return "MIG instances have no peer access to other GPUs"
    return "only one GPU is free and working"


def all_reduce(session: Session, working: list[int]) -> None:
    whole = [device for device in working if not session.devices[device].is_mig]
    members: list[int | None] = list(whole[:1] if session.team else whole)
    if not session.all_agree("nccl", bool(members)):
        if working:
            why = "not every rank has a whole, free and working GPU of its own"
            why = why if whole else "NCCL does not support MIG instances"
            session.results.append(Result("all-reduce", "skipped", why))
        return
    session.settings.say("checking an all-reduce")
    first = collective(session, "all-reduce", members, {})
    if not session.all_agree("nccl-whole", all(r.result != "skipped" for r in first)):
        # When one member is skipped, the others fail or hang while they wait for it. That is not a
        # fault of theirs.
        absent = [result for result in first if result.result == "skipped"]
        session.results += absent or [Result("all-reduce", "skipped", "a rank took no part")]
        return
    session.results += first
    if session.all_agree("nccl-0", all(r.result != "failed" for r in first)):
        return
    for attempt, (variables, culprit) in enumerate(_RETRIES, start=1):
        settings = " ".join(map("=".join, variables.items()))
        session.settings.say(f"trying it again with {settings}")
        again = collective(session, "all-reduce", members, variables, attempt)
        if session.all_agree(f"nccl-{attempt}", all(r.result == "passed" for r in again)):
            _report_workaround(session, first, settings, culprit)
            return


def _report_workaround(session: Session, first: list[Result], settings: str, culprit: str) -> None:
    session.explained.add("all-reduce")
    session.findings += (
        replace(
            finding,
            code="cuda-runtime/all-reduce",
            message=f"an all-reduce over NCCL fails, and the fault is in {culprit}",
            evidence=(*finding.evidence, Evidence("works with", settings)),
            fix=Fix("work round it, and tell whoever runs the machine", (f"export {settings}",)),
            confidence="likely",
        )
        for finding in verdicts.findings_of(first)
    )


def collective(
    session: Session,
    name: str,
    members: list[int | None],
    variables: Mapping[str, str],
    attempt: int = 0,
) -> list[Result]:
    """Run one child for each member, all at once, and return their results."""
    team = session.team
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(members)) as pool:
        meeting = (
            team.meeting(f"{name}-{attempt}") if team else {"file": os.path.join(folder, "store")}
        )

        def join(n: int) -> list[Result]:
            rank, size = (team.rank, team.size) if team else (n, len(members))
            member = {"rank": rank, "size": size, "device": members[n], "meeting": meeting}
            return session.ask("collective", name, variables, name=name, **member)

        return [result for results in pool.map(join, range(len(members))) for result in results]
