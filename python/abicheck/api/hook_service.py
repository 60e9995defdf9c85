"""The other end of the hook: answers one request in a child of the job. See hook/child.py.

A rank that only waits on a lock should start little, so a task is imported when it is asked for.
"""

import json
import pickle
import sys
from importlib import import_module

from abicheck.system.holders import holder_of
from abicheck.system.lifetime import expect_short_life

# Each task is the function of that name in its module.
_MODULES = {
    **dict.fromkeys(("check", "ensure", "mend", "repair"), "abicheck.api.hook_caches"),
    **dict.fromkeys(("death", "installed", "sharing"), "abicheck.api.hook_failures"),
    "next_step": "abicheck.api.hook_next_step",
    "explain": "abicheck.api.hook_logs",
}


def main() -> None:
    expect_short_life()
    request = json.load(sys.stdin.buffer)
    if (task := request["task"]) == "holder":
        answer = {"holder": holder_of(request["path"])}
    else:
        answer = getattr(import_module(_MODULES[task]), task)(request)
    sys.stdout.buffer.write(pickle.dumps(answer, protocol=4))
