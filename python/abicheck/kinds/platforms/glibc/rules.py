"""Why glibc refuses a file that it has found, whatever the symbols in it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from abicheck.binary.elf_spec import MAGIC
from abicheck.binary.model import BadBinary, Binary
from abicheck.loader.process import Refusal
from abicheck.machine.runtime import Runtime
from abicheck.system.memo import memo_on_first
from abicheck.system.text import numbers

_REFUSES_EXECSTACK_FROM = (2, 41)
_CHECKS_ISA_LEVEL_FROM = (2, 33)
_KINDS = {"program": "a program", "object": "an object file"}
# What glibc sets aside for libraries opened later, with its default tunables (elf/dl-tls.c).
_STATIC_TLS_SURPLUS = 1664
_OPTIONAL_STATIC_TLS = 512
_TLS_ALIGNMENT_SLACK = 64


class Ruling(NamedTuple):
    refusals: tuple[tuple[Refusal, str], ...]
    static_tls: int  # This many bytes of static thread-local storage must still be free.
    versions: dict[str, set[str]]  # Each of these libraries must define those versions.


class Rules:
    """The rules of one machine. A ruling is the same in any process, so each is made once."""

    def __init__(self, runtime: Runtime, program: Binary) -> None:
        self._runtime = runtime
        glibc = numbers(runtime.platform.glibc or "")
        self._refuses_execstack = (
            glibc >= _REFUSES_EXECSTACK_FROM
            and "execstack" not in program.flags
            and _tunable(runtime, "glibc.rtld.execstack", 1) != 2
        )
        self._checks_isa_level = glibc >= _CHECKS_ISA_LEVEL_FROM
        optional = _tunable(runtime, "glibc.rtld.optional_static_tls", _OPTIONAL_STATIC_TLS)
        self.static_tls_room = (
            _STATIC_TLS_SURPLUS - _OPTIONAL_STATIC_TLS + optional + _TLS_ALIGNMENT_SLACK
        )

    @memo_on_first
    def judge(self, binary: Binary) -> Ruling:
        versions = defaultdict(set)
        for library, version in binary.version_needs:
            versions[library].add(version)
        return Ruling(tuple(self._refusals(binary)), _static_tls(binary), versions)

    def _refusals(self, binary: Binary) -> Iterator[tuple[Refusal, str]]:
        host = self._runtime.platform
        if binary.os_abi:
            yield "other-system", f"is built for {binary.os_abi}"
        if binary.kind != "library":
            what = _KINDS.get(binary.kind, "no library")
            yield "not-a-library", f"is {what}, which cannot be loaded into a process"
        if binary.max_page_size < host.page_size:
            yield "page-size", f"is not aligned for this kernel's {host.page_size}-byte pages"
        if "noopen" in binary.flags:
            yield "noopen", "was linked with -z nodlopen"
        if "execstack" in binary.flags and self._refuses_execstack:
            yield "execstack", f"asks for an executable stack, which glibc {host.glibc} refuses"
        if binary.isa_level > 1 and self._checks_isa_level:
            level = f"x86-64-v{binary.isa_level}"
            if f"glibc-hwcaps/{level}" not in self._runtime.search.subfolders:
                yield "isa-level", f"needs an {level} CPU, which this one is not"


def _static_tls(binary: Binary) -> int:
    try:
        return binary.tls_size if binary.tls_size and binary.symbols.uses_static_tls() else 0
    except BadBinary:
        return 0  # The damage is reported with the symbols.


def for_another_machine(header: bytes, ours: bytes) -> bool:
    """Compare the class and e_machine alone, as glibc does before it meets any later damage."""
    return header.startswith(MAGIC) and (header[4:5], header[18:20]) != (ours[4:5], ours[18:20])


def _tunable(runtime: Runtime, name: str, default: int) -> int:
    settings = runtime.environment.get("GLIBC_TUNABLES", "").split(":")
    values = dict(setting.partition("=")[::2] for setting in settings)
    try:
        return int(values[name], 0)
    except (KeyError, ValueError):
        return default
