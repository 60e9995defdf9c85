"""Which GCC release brought each version of its runtime libraries.

Source: "ABI Policy and Guidelines" in the libstdc++ manual.
"""

from collections.abc import Iterable

from abicheck.system.text import numbers

LIBSTDCXX = "libstdc++.so.6"
RUNTIME_LIBRARIES = ("libstdc++", "libgcc_s", "libgomp", "libgfortran", "libatomic")

# Each release of GCC, with the versions that it added.
_ADDED_BY = {
    "4.8": "GLIBCXX_3.4.19 CXXABI_1.3.7",
    "4.9": "GLIBCXX_3.4.20 CXXABI_1.3.8",
    "5": "GLIBCXX_3.4.21 CXXABI_1.3.9",
    "6": "GLIBCXX_3.4.22 CXXABI_1.3.10",
    "7": "GLIBCXX_3.4.23 CXXABI_1.3.11",
    "7.2": "GLIBCXX_3.4.24",
    "8": "GLIBCXX_3.4.25",
    "9": "GLIBCXX_3.4.26 CXXABI_1.3.12",
    "9.2": "GLIBCXX_3.4.27",
    "9.3": "GLIBCXX_3.4.28",
    "11": "GLIBCXX_3.4.29 CXXABI_1.3.13",
    "12": "GLIBCXX_3.4.30",
    "13": "GLIBCXX_3.4.31 CXXABI_1.3.14",
    "13.2": "GLIBCXX_3.4.32",
    "14": "GLIBCXX_3.4.33 CXXABI_1.3.15",
    "15": "GLIBCXX_3.4.34",
    "16": "GLIBCXX_3.4.35",
}
_FIRST_IN = {version: release for release, added in _ADDED_BY.items() for version in added.split()}
# GCC 10 added no version, so its library cannot be told from 9.3's.
_ALSO_IN = {"9.3": "10"}

# New headers call these, and a link against an old library leaves them without a version.
_SYMBOL_VERSIONS = {
    "_ZNSt15__exception_ptr13exception_ptr9_M_addrefEv": "CXXABI_1.3.13",
    "_ZNSt15__exception_ptr13exception_ptr10_M_releaseEv": "CXXABI_1.3.13",
    "_ZSt28__throw_bad_array_new_lengthv": "GLIBCXX_3.4.29",
    "_ZSt21__glibcxx_assert_failPKciS0_S0_": "GLIBCXX_3.4.30",
    "_ZSt21ios_base_library_initv": "GLIBCXX_3.4.32",
    "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE15_M_replace_coldEPcmPKcmm": (
        "GLIBCXX_3.4.31"
    ),
    "__cxa_call_terminate": "CXXABI_1.3.15",
}


def first_release_with(version_or_symbol: str) -> str | None:
    """Return the first GCC whose runtime libraries have this symbol version or symbol."""
    version = _SYMBOL_VERSIONS.get(version_or_symbol, version_or_symbol)
    if version.startswith("GCC_") and numbers(version[4:]):  # libgcc names them after releases
        return str(numbers(version[4:])[0])
    return _FIRST_IN.get(version)


def newest(versions: Iterable[str], prefix: str) -> str | None:
    numbered = (v for v in versions if v.startswith(prefix) and numbers(v[len(prefix) :]))
    return max(numbered, key=lambda version: numbers(version[len(prefix) :]), default=None)


def releases_of(versions: Iterable[str]) -> tuple[int, ...]:
    """Return the major releases of GCC that a libstdc++ with these versions can come from."""
    release = _FIRST_IN.get(newest(versions, "GLIBCXX_") or "")
    return tuple(numbers(r)[0] for r in (release, _ALSO_IN.get(release or "")) if r)
