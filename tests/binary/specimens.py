"""Compiled files to read, and a record of everything that a reader says about one."""

import dataclasses
import subprocess
from unittest import mock

from abicheck.binary import native
from abicheck.binary.lookup import unresolved
from abicheck.binary.model import BadBinary
from abicheck.binary.read import read_binary

PROVIDER = """
int oldest(void) { return 1; }
int later(void) { return 2; }
int plain(void) { return 3; }
__attribute__((weak)) int weak(void) { return 4; }
__attribute__((visibility("hidden"))) int hidden(void) { return 5; }
__thread int first_in_tls;
int twice_a(void) { return 6; }
int twice_b(void) { return 7; }
int retired_a(void) { return 8; }
__asm__(".symver twice_a,twice@V2; .symver twice_b,twice@@V3; .symver retired_a,retired@V2");
"""
VERSIONS = "V1 { oldest; }; V2 { later; } V1; V3 { } V2;"
USER = """
int later(void), plain(void), nowhere(void), puts(const char *);
__attribute__((weak)) int optional(void);
__asm__(".globl never_used");
int use(void) { return later() + plain() + nowhere() + optional() + puts(""); }
"""
QUESTIONS = [
    (name, version)
    for name in ["oldest", "later", "plain", "weak", "hidden", "twice", "retired", "use", "absent"]
    for version in [None, "V1", "V2", "V3"]
]


def build(path, source="", *flags):
    """Compiles C into a shared library; with -c or -pie among the flags, an object or program."""
    kind = [] if {"-c", "-pie", "-no-pie"} & set(flags) else ["-shared"]
    command = ["gcc", *kind, "-fPIC", "-o", path, "-x", "c", "-", "-x", "none", *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def read_in_python(path):
    with mock.patch.object(native, "core", None):
        return read_binary(str(path))


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except BadBinary as error:
        return error.defect, error.detail


def lacking(binary, scope):
    left = unresolved([binary], scope).get(binary, [])
    if isinstance(left, BadBinary):
        raise left
    return left


def everything(read, path):
    """All the answers of one reader about a file, refusals included."""
    binary = attempt(read, str(path))
    if isinstance(binary, tuple):
        return binary
    table = binary.symbols
    return {
        **{f.name: getattr(binary, f.name) for f in dataclasses.fields(binary) if f.repr},
        "imports": attempt(table.imports),
        "names": attempt(table.names),
        "static_tls": attempt(table.uses_static_tls),
        "defines": [attempt(table.defines, *question) for question in QUESTIONS],
        "unresolved": attempt(lacking, binary, [binary]),
        "mentions": [attempt(binary.mentions, part) for part in (b"ldes", b"\0puts\0", b"zz")],
        "refers_to": [binary.refers_to(name) for name in ("puts", "put", "zz")],
    }
