"""Turns records into JSON values, and JSON values into records checked against their types."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

_LARGEST_NUMBER = 1 << 64
# No file name holds these characters. The other surrogates are allowed, because Python uses them
# for the bytes of a name that are not UTF-8.
_NOT_IN_A_NAME = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")


class MalformedError(ValueError):
    pass


def encode(value: Any) -> Any:
    """Return `value` as JSON data. A named tuple's fields are left out if they have the default."""
    if isinstance(value, (str, int, float, NoneType)):
        return value
    if hasattr(value, "_asdict"):
        defaults = value._field_defaults
        value = {k: v for k, v in value._asdict().items() if k not in defaults or defaults[k] != v}
    elif dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    return [encode(item) for item in (sorted(value) if isinstance(value, frozenset) else value)]


def decode(kind: Any, value: Any, where: str) -> Any:
    """Return JSON data as an instance of `kind`. `where` names the value in error messages.

    Unknown fields are ignored, because a later release may add some.
    """
    if kind is Any or type(value) in _scalar_types(kind):
        _require_usable(value, where)
        return value
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):  # it is none of the scalar options, so it must be the first
        return decode(parts[0], value, where)
    if origin is Literal and value in parts:
        return value
    if origin is Mapping and isinstance(value, dict):
        _require_usable(list(value), f"a key of {where}")
        return {key: decode(parts[1], item, f"{where}[{key}]") for key, item in value.items()}
    if origin in (tuple, frozenset) and isinstance(value, list):
        if origin is frozenset or parts[-1] is ...:
            # Scalars are checked all at once, because a library can have 100,000 names.
            if set(map(type, value)) <= _scalar_types(parts[0]):
                _require_usable(value, f"{where}[]")
                return origin(value)
            parts = parts[:1] * len(value)
        if len(parts) == len(value):
            return origin(
                decode(p, item, f"{where}[]") for p, item in zip(parts, value, strict=True)
            )
    is_record = hasattr(kind, "_fields") or dataclasses.is_dataclass(kind)
    if is_record and isinstance(value, dict):
        return _decode_record(kind, value, where)
    raise MalformedError(f"{where} cannot be {value!r:.40}")


def _require_usable(value: Any, where: str) -> None:
    """Refuse text that the system would not take as a file name, NaN, and huge numbers."""
    items = value if isinstance(value, list) else [value]
    text = "".join([item for item in items if type(item) is str])
    if where.endswith(".text"):  # a file's contents, which may hold a NUL
        text = text.replace("\0", "")
    if ("\0" in text or not text.isascii()) and (found := _NOT_IN_A_NAME.search(text)):
        raise MalformedError(f"{where} cannot hold the character {found[0]!a}")
    if not all(abs(item) < _LARGEST_NUMBER for item in items if type(item) in (int, float)):
        raise MalformedError(f"{where} is out of range")


def _decode_record(kind: Any, value: Mapping[str, Any], where: str) -> Any:
    fields = {}
    for name, (hint, required) in _fields(kind).items():
        if name in value:
            fields[name] = decode(hint, value[name], f"{where}.{name}")
        elif required:
            raise MalformedError(f"{where} has no {name}")
    return kind(**fields)


@functools.cache
def _scalar_types(kind: Any) -> frozenset[type]:
    options = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    found = {option for option in options if option in (str, int, float, bool, NoneType)}
    return frozenset(found | {int} if float in found else found)


@functools.cache
def _fields(kind: Any) -> dict[str, tuple[Any, bool]]:
    """Return the type of each field of a record, and whether the field is required."""
    hints, parameters = get_type_hints(kind), inspect.signature(kind).parameters
    return {name: (hints[name], p.default is p.empty) for name, p in parameters.items()}
