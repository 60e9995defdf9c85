"""`abicheck run` on Windows, which has no exec, and whose embedded Python ignores PYTHONPATH."""

import os
import shutil
import signal
import subprocess
import tempfile

from abicheck.cli.run import post_mortem
from abicheck.hook import variables
from abicheck.hook.errors import say_once
from abicheck.system.paths import is_embedded_python
from abicheck.system.process import signed

_TAKE_A_VALUE = ("-W", "-X", "--check-hash-based-pycs")
_CRASHES = {
    signed(0xC0000005): "an access violation",
    signed(0xC0000006): "an error in paging a file in",
    signed(0xC000001D): "an illegal instruction",
    signed(0xC0000409): "an abort",
}


def run(command: list[str]) -> int:
    program = shutil.which(command[0]) or command[0]  # Windows itself tries only .exe
    arguments = command[1:]
    start = _start_of_program(arguments)
    if start is not None and is_embedded_python(program):
        arguments.insert(start, os.path.join(variables.SITE_FOLDER, "launch.py"))
        say_once(
            "embedded",
            "this Python is embedded: it is hooked, but the Pythons that it starts are not",
        )
    signal.signal(signal.SIGINT, lambda *_: None)  # the job gets Ctrl-C too, and decides
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        descriptor, witness = tempfile.mkstemp(prefix=variables.WITNESS_PREFIX, dir=folder)
        os.close(descriptor)
        hook = variables.for_jobs(os.environ.get("PYTHONPATH"))
        environment = {**os.environ, **hook, variables.WITNESS: witness}
        status = signed(subprocess.call([program, *arguments], env=environment))
        is_unhooked = os.path.isfile(witness) and not os.path.getsize(witness)
        if is_unhooked and variables.requested_mode() != "off":
            say_once(
                "unhooked",
                "hooked nothing: no Python that reads PYTHONPATH ran. Name an embedded "
                "python.exe itself after `run --`, or call abicheck.install() in the program",
            )
    if status in _CRASHES and variables.requested_mode() != "off":
        post_mortem.look(program, _CRASHES[status])
    return status


def _start_of_program(arguments: list[str]) -> int | None:
    """Return where Python's options end, or None if that is unclear or no program follows."""
    index = 0
    while index < len(arguments):
        word = arguments[index]
        if word in ("-c", "-m"):
            return index if arguments[index + 1 :] else None
        if not word.startswith("-"):
            return index
        is_flags = len(word) > 1 and not word[1:].strip("bBdEiIOPqsSuv")
        if not is_flags and not word.startswith(_TAKE_A_VALUE):
            return None
        index += 2 if word in _TAKE_A_VALUE else 1
    return None
