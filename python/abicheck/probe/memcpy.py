"""Why a cudaMemcpy would be an invalid argument. Runs in the user's process, and never copies."""

from __future__ import annotations

import contextlib
import ctypes
import operator
import os
import re
import sys
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from abicheck.findings import Finding, Fix, Severity, worst_first
from abicheck.system.files import read_text

_KINDS = ("HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice", "Default")
_DEFAULT = 4
_SHORT_KINDS = ("h2h", "h2d", "d2h", "d2d")
_ADDRESSES = 1 << 64

Memory = Literal["pageable", "pinned", "device", "managed"]
_MEMORY: tuple[Memory, ...] = ("pageable", "pinned", "device", "managed")  # cudaMemoryType
_INVALID_VALUE = 1


class _Side(NamedTuple):
    name: str
    address: int
    memory: Memory | None = None
    unknown: str = ""  # why there is no `memory`
    tensor: Any = None


def check_memcpy(dst: Any, src: Any, nbytes: int, kind: int | str) -> list[Finding]:
    """Return what is wrong with `cudaMemcpy(dst, src, nbytes, kind)`, errors first.

    `dst` and `src` are tensors, addresses or ctypes pointers. `kind` is a cudaMemcpyKind's number
    or name. Whatever could not be checked is named in a note, so an empty list means sound.
    """
    nbytes, direction, pointers = operator.index(nbytes), _direction(kind), Pointers()
    target, source = _side("dst", dst, pointers), _side("src", src, pointers)
    findings = []
    if direction is None:
        names = ", ".join(f"{number} ({name})" for number, name in enumerate(_KINDS))
        message = f"{kind!r} is not a cudaMemcpyKind"
        fix = Fix(f"use one of {names}")
        findings.append(Finding("cuda-runtime/memcpy-kind", message, fix=fix))
    if not 0 <= nbytes < _ADDRESSES // 2:
        fix = Fix("compute the size in size_t: a 32-bit int overflows at 2 GiB")
        message = f"{nbytes} is not a possible size"
        findings.append(Finding("cuda-runtime/memcpy-size", message, fix=fix))
    elif nbytes:  # CUDA looks at neither pointer of an empty copy
        for side, on_device in ((target, 1), (source, 2)):  # the kind's bit for each side
            if not side.address:
                findings.append(_null(side))
                continue
            findings += _extent(side, nbytes, pointers)
            if direction is not None and direction != _DEFAULT:
                findings += _placement(side, direction, bool(direction & on_device))
        findings += _overlap(target, source, nbytes)
    return worst_first(findings)


def _direction(kind: int | str) -> int | None:
    if not isinstance(kind, str):
        number = operator.index(kind)
        return number if number in range(len(_KINDS)) else None
    name = kind.lower().replace("_", "").replace("-", "").removeprefix("cudamemcpy")
    for names in ([each.lower() for each in _KINDS], _SHORT_KINDS):
        if name in names:
            return names.index(name)
    return None


def _side(name: str, value: Any, pointers: Pointers) -> _Side:
    if hasattr(value, "data_ptr"):
        return _tensor_side(name, value, pointers)
    if isinstance(value, ctypes.Array | ctypes._Pointer | ctypes.c_void_p):
        value = ctypes.cast(value, ctypes.c_void_p).value
    try:
        address = operator.index(0 if value is None else value)
    except TypeError:
        kind = type(value).__name__
        raise TypeError(f"{name} must be a tensor, address or ctypes pointer, not {kind}") from None
    if address not in range(_ADDRESSES):
        raise ValueError(f"{name} is {address}, which is not an address")
    try:
        return _Side(name, address, pointers.memory_at(address) if address else None)
    except Unknown as why:
        return _Side(name, address, unknown=str(why))


def _tensor_side(name: str, tensor: Any, pointers: Pointers) -> _Side:
    try:
        address = 0 if tensor.is_meta else tensor.data_ptr()
    except RuntimeError:  # sparse, or a wrapper: it has no storage of its own
        address = 0
    memory: Memory = "device" if tensor.is_cuda else "pageable"
    # Asking would start CUDA, after which the job could not fork.
    if address and sys.modules["torch"].cuda.is_initialized():
        try:
            memory = pointers.memory_at(address)
        except Unknown:
            memory = "pinned" if not tensor.is_cuda and tensor.is_pinned() else memory
    return _Side(name, address, memory, tensor=tensor)


def _null(side: _Side) -> Finding:
    if side.tensor is None:
        message, advice = f"{side.name} is a null pointer", "check that its allocation succeeded"
    else:
        message = f"{side.name} is a tensor with no memory: empty, freed, sparse or on `meta`"
        advice = "materialise it first; under ZeRO-3 or FSDP, gather the parameter"
    return Finding("cuda-runtime/memcpy-null", message, fix=Fix(advice))


def _not_checked(what: str, why: str) -> Finding:
    return Finding("cuda-runtime/memcpy-not-checked", f"not checked: {what}, as {why}", "note")


def _overrun(message: str, severity: Severity = "error") -> Finding:
    fix = Fix("copy at most numel() * element_size() bytes of the smaller side")
    return Finding("cuda-runtime/memcpy-overrun", message, severity, fix=fix)


def _extent(side: _Side, nbytes: int, pointers: Pointers) -> Iterator[Finding]:
    if side.tensor is not None:
        yield from _tensor_extent(side.name, side.tensor, nbytes)
        return
    end = side.address + nbytes - 1
    try:
        known = side.memory not in (None, "pageable")
        overruns = end >= _ADDRESSES or (known and pointers.memory_at(end) != side.memory)
    except Unknown:
        overruns = False
    if overruns:
        yield _overrun(f"{nbytes} bytes run past the end of the memory that {side.name} is in")
    else:
        what = f"whether {side.name}'s allocation holds {nbytes} bytes"
        yield _not_checked(what, "an address carries no size")


def _tensor_extent(name: str, tensor: Any, nbytes: int) -> Iterator[Finding]:
    storage = tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor.storage()
    room = storage.nbytes() - tensor.storage_offset() * tensor.element_size()
    own = tensor.numel() * tensor.element_size()
    if nbytes > room:
        yield _overrun(f"{nbytes} bytes are copied, but {name}'s storage has {room} from its start")
    elif nbytes > own:
        message = f"{name} is a view of {own} bytes, so {nbytes} reach its neighbours in storage"
        yield _overrun(message, "warning")
    if not tensor.is_contiguous():
        message = f"{name} is not contiguous, so its bytes are not its elements in order"
        fix = Fix("copy through a contiguous tensor, or use Tensor.copy_")
        yield Finding("cuda-runtime/memcpy-not-contiguous", message, "warning", fix=fix)


def _placement(side: _Side, direction: int, on_device: bool) -> Iterator[Finding]:
    if side.memory is None:
        yield _not_checked(f"whether {side.name} is host or device memory", side.unknown)
    elif side.memory != "managed" and (side.memory == "device") != on_device:
        memory = "device" if side.memory == "device" else f"{side.memory} host"
        yield Finding(
            "cuda-runtime/memcpy-direction",
            f"cudaMemcpy{_KINDS[direction]} takes {side.name} for "
            f"{'device' if on_device else 'host'} memory, but it is {memory} memory",
            # A GPU can address pinned memory, so this often works, though nothing promises it.
            "warning" if side.memory == "pinned" else "error",
            fix=Fix("pass cudaMemcpyDefault, or check that dst comes before src"),
        )


def _overlap(target: _Side, source: _Side, nbytes: int) -> Iterator[Finding]:
    if target.address and source.address and abs(target.address - source.address) < nbytes:
        message = "dst and src overlap, which leaves the result undefined"
        fix = Fix("copy through a separate buffer")
        yield Finding("cuda-runtime/memcpy-overlap", message, "warning", fix=fix)


class Unknown(Exception):
    """Why CUDA cannot tell."""


class _Attributes(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_int),
        ("rest", ctypes.c_void_p * 31),  # CUDA 13 made the structure longer
    )


def _loaded_runtime() -> ctypes.CDLL:
    if sys.platform == "win32":
        find = ctypes.WinDLL("kernel32").GetModuleHandleW
        find.restype = ctypes.c_void_p
        for name in (f"cudart64_{version}.dll" for version in (*range(20, 11, -1), 110)):
            if handle := find(name):
                return ctypes.CDLL(name, handle=handle)
    else:
        maps = read_text("/proc/self/maps", 64 << 20) or ""
        paths = re.findall(r"(?m) (/(?:.*/)?libcudart(?:-\w+)?\.so[.\d]*)$", maps)
        # A process can hold several, and torch's is the one of its own CUDA major.
        cuda = getattr(sys.modules.get("torch.version"), "cuda", None) or ""
        ending = f".so.{cuda.partition('.')[0]}"
        for path in sorted(dict.fromkeys(paths), key=lambda path: ending not in path):
            with contextlib.suppress(OSError):
                return ctypes.CDLL(path, os.RTLD_NOLOAD)
    raise Unknown("no CUDA runtime is loaded in this process")


class Pointers:
    """Asks the CUDA runtime of this process about addresses. It loads no library."""

    def __init__(self) -> None:
        self._runtime: ctypes.CDLL | None = None

    def memory_at(self, address: int) -> Memory:
        runtime = self._runtime = self._runtime or _loaded_runtime()
        pending = runtime.cudaPeekAtLastError()
        attributes = _Attributes()
        status = runtime.cudaPointerGetAttributes(
            ctypes.byref(attributes), ctypes.c_void_p(address)
        )
        if status and not pending:
            runtime.cudaGetLastError()  # or the job's next launch would be blamed for it
        if status == _INVALID_VALUE:  # how CUDA 10 says that it has never seen the address
            return "pageable"
        if status or attributes.type not in range(len(_MEMORY)):
            raise Unknown(f"cudaPointerGetAttributes failed with CUDA error {status}")
        return _MEMORY[int(attributes.type)]
