"""What a job's processes are told of the command that started them."""

from __future__ import annotations

import os
import re

from abicheck.hook import last_pass, variables
from abicheck.hook.job import Job
from abicheck.system.text import HIDDEN, without_secrets

# These decide which abicheck, Python and cache a pasted command gets. A script may change them.
_OF_THE_TERMINAL = ("CONDA_PREFIX", "HOME", "PATH", "VIRTUAL_ENV", "XDG_CACHE_HOME")
# An option or a variable whose value is a secret. A tokenizer's special tokens are none.
_TAKES_A_SECRET = (
    r"(?i)(?<![\w.-])(?:--|(?=[\w.-]+=))[\w.-]*?"
    r"(?:(?<![be]os[-_])(?<!pad[-_])(?<!unk[-_])token|passw(?:or)?d|secret|"
    r"(?:api|access|secret)[-_]?key)"
)
_MAY_HOLD_ONE = ("token", "passw", "secret", "key")
_MOST_CHARACTERS = 16 << 10  # A variable that is too long would keep the job from starting.


def describe(command: list[str]) -> dict[str, str]:
    """Return the variable that describes this job. Inside another's script, that one is the job."""
    if os.path.exists(os.environ.get(variables.WITNESS, "")):
        return {}
    try:
        folder = os.getcwd()
    except OSError:
        folder = ""
    terminal = [f"{name}={os.environ.get(name, '')}" for name in _OF_THE_TERMINAL]
    words = list(map(_without_secrets, ["", *command], command))
    job = Job(os.getpid(), last_pass.name_of(command), folder, terminal, words)
    texts = map(Job.encoded, (job, job._replace(words=[]), job._replace(words=[], terminal=[])))
    return {variables.COMMAND: next((t for t in texts if len(t) <= 2 * _MOST_CHARACTERS), "")}


def _without_secrets(before: str, word: str) -> str:
    if any(part in f"{before} {word}".lower() for part in _MAY_HOLD_ONE):
        if re.fullmatch(_TAKES_A_SECRET, before) and not word.startswith("--"):
            return HIDDEN
        value = r"""(?:=| +(?!--))(?:'[^']*'|"[^"]*"|\S+)"""
        word = re.sub(f"{_TAKES_A_SECRET}(?P<value>{value})", _hidden, word)
    return without_secrets(word)


def _hidden(found: re.Match[str]) -> str:
    return found.string[found.start() : found.start("value") + 1] + HIDDEN
