"""Runs a check in a child process of the interpreter under test, and reads what it reports."""

import os
import signal
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import abicheck.kinds
from abicheck.system import child, process

# SIGKILL and SIGTERM come from a launcher, a scheduler or the host's OOM killer, never from a GPU.
_STOPPED_FROM_OUTSIDE = (-9, -15)
_START = """
import sys
del sys.path[0]
import ast, importlib, os, types
package = sys.modules["abicheck_children"] = types.ModuleType("abicheck_children")
package.__path__ = sys.argv[1:3]
importlib.import_module("abicheck_children." + sys.argv[3]).main(**ast.literal_eval(sys.argv[4]))
sys.stdout.flush()
os._exit(0)  # tearing down torch or a poisoned CUDA context is slow, and can hang
"""


class Result(NamedTuple):
    """One check, on one device or on the host."""

    name: str
    result: Literal["passed", "failed", "skipped"]
    detail: str
    device: int | None = None
    cuda_error: int | None = None
    ending: Literal["crash", "illegal-instruction", "hang"] | None = None
    in_use: bool = False  # it was skipped because another job has the GPU


class Answer(NamedTuple):
    results: list[Result]
    facts: dict[str, Any]


def of_package(package: str) -> str:
    """Return the `module` to give to `ask` to run a package's own check."""
    return os.path.join(abicheck.kinds.__path__[0], package, "probe_child")


def ask(
    python: str,
    module: str,
    arguments: Mapping[str, object],
    *,
    name: str,
    timeout: float,
    variables: Mapping[str, str] | None = None,
) -> Answer:
    """Call `main(**arguments)` of a module in a child process.

    `module` is a name in children/, or an absolute path without `.py`. If the child dies before it
    announces a check, the failure is reported under `name`.
    """
    shared = os.path.join(os.path.dirname(__file__), "children")
    folder, file = os.path.split(os.path.join(shared, module))
    outcome = process.run(
        [python, "-B", "-c", _START, shared, folder, file, ascii(dict(arguments))],
        timeout=timeout,
        env={**child.variables(), **(variables or {})},
    )
    answer, device = Answer([], {}), arguments.get("device")
    running = Result(name, "failed", "", device if isinstance(device, int) else None)
    for event in child.messages(outcome.stdout):
        answer.facts.update(event.get("facts", {}))
        if event.get("result") == "started":
            running = Result(event["name"], "failed", "", event["device"])
        elif "result" in event:
            answer.results.append(Result(**event))
    if not outcome.ok:
        answer.results.append(_died(running, outcome, timeout))
    return answer


def _died(running: Result, outcome: process.Outcome, timeout: float) -> Result:
    if outcome.status is None:
        return running._replace(detail=f"no answer within {timeout:g} s", ending="hang")
    if running.device is not None and outcome.status in _STOPPED_FROM_OUTSIDE:
        return running._replace(result="skipped", detail=f"its process {outcome.ending}")
    said = f": {outcome.last_line}" if outcome.stderr.strip() else ""
    died = running._replace(detail=f"the process {outcome.ending}{said}")
    if outcome.status == -signal.SIGILL:
        return died._replace(ending="illegal-instruction")
    # Status 1 is an uncaught Python exception, which is not a crash.
    return died if outcome.status == 1 else died._replace(ending="crash")
