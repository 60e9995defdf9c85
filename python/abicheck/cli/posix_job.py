"""`abicheck run` where there is exec: the job takes over this process, or on Linux its child."""

from __future__ import annotations

import errno
import os
import re
import signal
import sys
from functools import partial
from typing import NoReturn

from abicheck.hook import variables
from abicheck.system.files import open_regular, read_text
from abicheck.system.process import which
from abicheck.system.text import printable

assert sys.platform != "win32"

# ${PYTHONPATH:-lib}, or a test such as [ -z "$PYTHONPATH" ], would take ours for the user's own.
_ASKS_IF_EMPTY = r"""\$\{PYTHONPATH:?[-=](?!"?"?\})|-[znv] +"?\$?\{?PYTHONPATH\b"""
# kill -- -$$, or its like in Python, which work only in the leader of a process group.
_SIGNALS_ITS_OWN_GROUP = r"""-"?\$\{?\$|killpg\(os\.getpid|kill\(-os\.getpid"""
_NOT_HOOKED = (
    "runs without the hook, because it acts on whether PYTHONPATH is empty, and the hook would "
    "fill it. Put `abicheck run --` inside the script, just before its Python"
)


def become(command: list[str], environment: dict[str, str]) -> NoReturn:
    _undo_locale_coercion(environment)
    program = which(command[0], os.pathsep.join(os.get_exec_path()))
    is_hooked = variables.requested_mode() != "off"
    if is_hooked and program and sys.platform == "linux":
        _stay_to_see_the_end([program, *command[1:]])
    if is_hooked and program and not _is_python(program):
        if not os.environ.get("PYTHONPATH") and _mentions(_ASKS_IF_EMPTY, [program, *command[1:]]):
            environment.pop("PYTHONPATH")
            environment.update({"PYTHONPATH": ""} if "PYTHONPATH" in os.environ else {})
            print(f"abicheck: {printable(command[0])} {_NOT_HOOKED}", file=sys.stderr, flush=True)
        elif sys.platform == "linux":
            from abicheck.cli import script_watch

            environment.update(script_watch.start(command[0]))
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)  # Python ignores these, and exec would keep that.
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # A shell runs a file without "#!" as a script, and still refuses another machine's binary.
    os.execve("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *command], environment)


def _stay_to_see_the_end(command: list[str]) -> None:
    try:
        from abicheck.cli import post_mortem, supervisor
    except ImportError:  # This Python was built without ctypes, and the job must run all the same.
        return
    if os.getpgrp() != os.getpid() or not _mentions(_SIGNALS_ITS_OWN_GROUP, command):
        supervisor.leave_behind(os.path.basename(command[0]), partial(post_mortem.look, command[0]))


def _undo_locale_coercion(environment: dict[str, str]) -> None:
    """In the C locale Python sets LC_CTYPE as it starts. The kernel knows what it was given."""
    try:
        with open("/proc/self/environ", "rb") as file:
            given = dict(item.partition("=")[::2] for item in os.fsdecode(file.read()).split("\0"))
    except OSError:
        return
    environment.pop("LC_CTYPE", None)
    if "LC_CTYPE" in given:
        environment["LC_CTYPE"] = given["LC_CTYPE"]


def _is_python(program: str) -> bool:
    """Whether it is an interpreter, or a script whose first line names one."""
    try:
        with open_regular(program) as file:
            first_line = file.readline(256)
    except OSError:
        return False
    if first_line.startswith(b"#!"):
        return b"python" in first_line.rpartition(b"/")[2]
    return os.path.basename(program).startswith("python")


def _mentions(pattern: str, command: list[str]) -> bool:
    """Search these words, and the scripts that they name."""
    texts = (read_text(word, 1 << 18) or word for word in command)
    return any(re.search(pattern, text) for text in texts)
