"""cxx11-abi: what a library offers in place of a C++ symbol, such as one with other strings."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from abicheck.binary.demangle import demangle
from abicheck.binary.model import Binary
from abicheck.findings import Evidence, Finding
from abicheck.findings.actions import Way
from abicheck.system.memo import memo_on_first

_MOST_OVERLOADS = 50


def offered_instead(symbol: str, libraries: Iterable[Binary]) -> list[str]:
    """Return the demangled exports that have the same qualified name, the most alike first."""
    needed = demangle(symbol)
    name = _qualified_name(needed)
    parts = [part for part in name.split("::")[-2:] if part.isidentifier()]
    if needed == symbol or not parts:
        return []
    fragment = "".join(f"{len(part)}{part}" for part in dict.fromkeys(parts))
    if symbol.startswith("?"):  # MSVC: the name, then what it is a member of
        fragment = "@".join(symbol.split("@")[:2]) + "@"
    found = dict.fromkeys(
        offered
        for library in libraries
        for offered in _exports_containing(library, fragment)
        if _qualified_name(offered) == name
    )
    words = set(re.findall(r"\w+", needed))
    return sorted(
        found,
        key=lambda offered: (
            not _differs_only_in_string_abi(needed, offered),
            len(words ^ set(re.findall(r"\w+", offered))),
            abs(len(offered) - len(needed)),
        ),
    )


@memo_on_first  # Binaries that were built for one torch lack the same functions.
def _exports_containing(library: Binary, fragment: str) -> list[str]:
    return list(map(demangle, islice(library.exports_containing(fragment), _MOST_OVERLOADS)))


def _differs_only_in_string_abi(one: str, other: str) -> bool:
    return one != other and _without_abi(one) == _without_abi(other)


def is_string_abi_mismatch(symbol: str, offered: list[str]) -> bool:
    """Return whether an offered symbol differs from the missing one only in its `std::string`."""
    return any(_differs_only_in_string_abi(demangle(symbol), other) for other in offered)


def other_strings(symbols: tuple[str, ...], offered: str, provider: str, way: Way) -> Finding:
    """Report that `provider` has these symbols with the other `std::string`, as `offered` shows."""
    its_abi = int("__cxx11" in offered or "abi:cxx11" in offered)
    evidence = (Evidence("needs", demangle(symbols[0])), Evidence("offered", offered))
    return replace(mismatch(symbols, provider, its_abi, way), evidence=evidence)


def mismatch(symbols: tuple[str, ...], provider: str, its_abi: int, way: Way) -> Finding:
    message = f"built with _GLIBCXX_USE_CXX11_ABI={1 - its_abi}, but {provider} with {its_abi}"
    return Finding("cxx11-abi/mismatch", message, symbols=symbols, advice=(way,))


def _without_abi(signature: str) -> str:
    return signature.replace("[abi:cxx11]", "").replace("__cxx11::", "")


def _qualified_name(signature: str) -> str:
    name, removed = _without_abi(signature), 1
    while removed:
        name, removed = re.subn(r"<[^<>]*>", "", name)
    return name.partition("(")[0].rpartition(" ")[2]
