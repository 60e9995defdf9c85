"""What a request of the hook's says about the process that sent it."""

from dataclasses import replace
from typing import Any

from abicheck.diagnose.scene import Scene
from abicheck.kinds.table import KINDS
from abicheck.machine.disk import this_machine
from abicheck.sources.live.read import read_runtime

Message = dict[str, Any]


def scene_of(request: Message) -> Scene:
    """Return the scene of the job's Python, with the C++ runtime that its process has loaded."""
    runtime = read_runtime(request["python"])
    runtime = replace(runtime, loaded=(*request["loaded"], *runtime.loaded))
    return Scene(this_machine(runtime), KINDS)
