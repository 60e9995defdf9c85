"""cxx11-abi: the same signature exists, with the other `std::string`."""

from __future__ import annotations

from dataclasses import replace

from abicheck.binary.demangle import demangle
from abicheck.diagnose import signatures
from abicheck.findings import Evidence, Finding
from abicheck.findings.actions import Way


def is_string_abi_mismatch(symbol: str, offered: list[str]) -> bool:
    """Return whether an offered symbol differs from the missing one only in its `std::string`."""
    return any(signatures.differs_only_in_string_abi(demangle(symbol), other) for other in offered)


def finding(symbols: tuple[str, ...], offered: str, provider: str, way: Way) -> Finding:
    theirs = int(signatures.uses_cxx11_abi(offered))
    evidence = (Evidence("needs", demangle(symbols[0])), Evidence("offered", offered))
    return replace(mismatch(symbols, provider, theirs, way), evidence=evidence)


def mismatch(symbols: tuple[str, ...], provider: str, its_abi: int, way: Way) -> Finding:
    message = f"built with _GLIBCXX_USE_CXX11_ABI={1 - its_abi}, but {provider} with {its_abi}"
    return Finding("cxx11-abi/mismatch", message, symbols=symbols, advice=(way,))
