"""Putting the hook on PYTHONPATH only in a way that leaves each Python's sys.path as it would be.

No other variable makes every Python run a file, and a shell sees whatever is in this one. Where
it was empty, `$PYTHONPATH:x` and `${PYTHONPATH:+$PYTHONPATH:}x` give the same text once the hook is
there, though only the first meant the current folder too. So the job's scripts have to be read.
Each use must be of a form whose effect the hook can take back, or PYTHONPATH is left alone.
"""

import os
import re
from typing import NamedTuple

from abicheck.cli.run.job_scripts import scripts_of, settings_of
from abicheck.hook import variables

_ANY_USE = r"\$[{(]?[#!+?]?PYTHONPATH\b|(?:-v|printenv|ifn?def) +PYTHONPATH\b|PYTHONPATH *[+?]="
_VALUE = r"\$PYTHONPATH\b|\$\{PYTHONPATH(?::?-)?\}|\$\(PYTHONPATH\)"
_V = "\0"  # In the patterns below, this stands for any spelling of the value.
_END = r"(?![^\s;&|)])"
# These do no harm: printing the value, and handing it on.
_HARMLESS = rf"(?m)\b(?:echo|printf) [^;&|<>`()\n]*(?=;|&&|>&2|$)|\bPYTHONPATH={_V}{_END}"
# These add no separator to an empty value. Environment modules do the same.
_CAREFUL_JOIN = (
    rf"\$\{{PYTHONPATH:\+(?::{_V}\}}|{_V}:\}}|:\}}{_V})|{_V}\$\{{PYTHONPATH:\+:\}}"
    r"|\b(?:module|spack) +(?:load|add)\b"
)
# These make an empty entry of an empty value.
_PLAIN_JOIN = rf"= ?{_V}(?=:)|:{_V}(?:(?=:)|{_END})|PYTHONPATH\+=:"
# These take the same course for any value that is not empty.
_EMPTY_OR_NOT = (
    rf"\$\{{PYTHONPATH:?[-+=?]|-[znv] +(?:{_V}|PYTHONPATH)|(?:\[|test) +{_V} *(?:[\];&|]|$)"
    rf"|{_V} +[!=]?= +x?\s*\]|={_V}{_END}|:{_V}|{_V}:|PYTHONPATH *[+?]="
)
# In a file of variables and in Python, these give a value only where there is none.
_AS_A_SETTING = r"(?m)^(?:export +)?PYTHONPATH *="
_AS_A_DEFAULT = (
    r"setdefault\(\s*PYTHONPATH|PYTHONPATH +(?:not +)?in +\w"
    r"|(?:get|getenv)\(\s*PYTHONPATH\s*(?:,\s*[^\s)]|\)\s*(?:or|is)\b)"
)
_FAILS_IF_UNSET = r"\bset +-[a-z]*u|\bnounset\b|sh +-[a-z]*u"


class LeftAlone(NamedTuple):
    reason: str


def pythonpath_for(command: list[str]) -> str | LeftAlone:
    """Return the job's PYTHONPATH with the hook on it, or the reason why it cannot have one."""
    given = variables.without_the_hook(os.environ.get("PYTHONPATH", ""))
    for file in () if given else settings_of(command):
        if re.search(
            _AS_A_DEFAULT if file.name.endswith(".py") else _AS_A_SETTING, file.text or ""
        ):
            return LeftAlone(f"{file.name} gives PYTHONPATH a value if it has none")
    joins, is_strict = set(), False
    for script in scripts_of(command):
        if script.text is None:
            if given:
                continue
            return LeftAlone(f"{script.name} runs a script that cannot be found and read first")
        is_strict |= "PYTHONPATH" not in os.environ and bool(
            re.search(_FAILS_IF_UNSET, script.text)
        )
        if is_strict and re.search(r"(?<!:\+:)(?<!:\+)\$\{?PYTHONPATH\b(?!:?[-+=])", script.text):
            return LeftAlone(f"{script.name} stops if PYTHONPATH is not set")
        text = re.sub(_HARMLESS, "", re.sub(_VALUE, _V, script.text))
        for join in (_CAREFUL_JOIN, _PLAIN_JOIN):
            text, count = re.subn(join, " ", text)
            joins |= {join} if count and not given else set()
        if given:
            text = re.sub(_EMPTY_OR_NOT, " ", text)
        if _V in text or re.search(_ANY_USE, text) or len(joins) > 1:
            return LeftAlone(f"{script.name} acts on the value of PYTHONPATH")
    entry = variables.SITE_FOR_EMPTY_ENTRY if _PLAIN_JOIN in joins else variables.SITE_FOLDER
    return os.pathsep.join(filter(None, [entry, given]))
