"""C++ symbol names as a person would write them."""

import functools
import importlib
import re
from collections.abc import Callable

from abicheck.binary import native

Demangler = Callable[[str], str | None]

_MAX_LENGTH = 1024  # libstdc++ refuses longer names, so the other demanglers must too
_MAX_EXPANSION = 1 << 24
_PACK_SIZE = 4

# This matches digits that are not a length, a back reference, a pack expansion, or the length of
# an identifier.
_TOKEN = r"L[a-z]n?\d+E|[CD]\d|A\d+_|(?<=[E_])\d+E|(S[\dA-Z]*_|T\d*_)|(Dp)|(\d+)"

_MSVC_NOISE = r"\b(?:public:|protected:|private:|class|struct|enum|union|__cdecl) "

# Applied in order, after "> >" has become ">>".
_SPELLINGS = (
    (
        "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char>>",
        "std::__cxx11::string",
    ),
    ("std::basic_string<char, std::char_traits<char>, std::allocator<char>>", "std::string"),
    ("std::basic_ostream<char, std::char_traits<char>>", "std::ostream"),
    ("std::basic_istream<char, std::char_traits<char>>", "std::istream"),
    ("std::basic_iostream<char, std::char_traits<char>>", "std::iostream"),
    ("const const", "const"),
    ("operator<<<", "operator<< <"),
    ("decltype(nullptr)", "std::nullptr_t"),
    ("thread-local wrapper routine for", "TLS wrapper function for"),
    ("thread-local initialization routine for", "TLS init function for"),
)


@functools.lru_cache(maxsize=4096)
def demangle(name: str) -> str:
    """Return the demangled name, or `name` itself if it is not C++ or is unsafe to expand."""
    if name.startswith("?"):
        return _demangle_msvc(name)
    if not (name.startswith("_Z") and name.isascii() and name.isprintable()):
        return name
    if len(name) > _MAX_LENGTH or _largest_demangled_size(name) > _MAX_EXPANSION:
        return name
    text = _demangler()(name)
    if not text:
        return name
    text = re.sub(r"(?<!operator>)(?<=>) (?=>)", "", text)
    for long, short in _SPELLINGS:
        text = text.replace(long, short)
    return text


def _demangle_msvc(name: str) -> str:
    # Outside identifiers a digit may be a back reference, and each can double the text.
    references = len(re.findall(r"\d", re.sub(r"(?<=[@$?])[a-z]\w*(?=@)", "", name)))
    is_safe = len(name) <= _MAX_LENGTH and len(name) << references <= _MAX_EXPANSION
    demangler = _from_pycxxfilt() if is_safe and name.isascii() and name.isprintable() else None
    text = demangler(name) if demangler else None
    if not text:
        return name
    text = re.sub(r" (?=[&*])", "", re.sub(_MSVC_NOISE, "", text))
    for long, short in _SPELLINGS:
        text = text.replace(long, short)
    return text


def _largest_demangled_size(name: str) -> int:
    """Estimate the size from above, because 200 bytes of back references can expand to terabytes.

    What a reference repeats is no longer than everything before its first use.
    """
    token = re.compile(_TOKEN)
    sizes: dict[str, int] = {}
    total = at = 0
    while match := token.search(name, at):
        reference, pack, length = match.groups()
        end = match.end() + int(length or 0)
        total += min(end, len(name)) - at
        at = min(end, len(name))
        if reference:
            total += sizes.setdefault(reference, total)
        elif pack:
            total *= _PACK_SIZE
    return total


@functools.cache
def _demangler() -> Demangler:
    return _from_core() or _from_pycxxfilt() or _from_libstdcxx() or (lambda _: None)


def _from_core() -> Demangler | None:
    return native.core.demangle if native.core else None


def _from_pycxxfilt() -> Demangler | None:
    try:
        module = importlib.import_module("pycxxfilt")
    except ImportError:
        return None

    def call(name: str) -> str | None:
        try:
            text: str | None = module.demangle(name)
        except ValueError:
            return None
        return text

    return call


def _from_libstdcxx() -> Demangler | None:
    try:
        import ctypes

        function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        free = ctypes.CDLL(None).free
    except (ImportError, OSError, AttributeError):
        return None
    function.restype = ctypes.c_void_p

    def call(name: str) -> str | None:
        address = function(name.encode(), None, None, None)
        if not address:
            return None
        text = ctypes.string_at(address).decode()
        free(ctypes.c_void_p(address))
        return text

    return call
