"""The CUDA driver alone, through ctypes: no toolkit, no compiler and no torch."""

from __future__ import annotations

import ctypes
import os
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from .protocol import Failed, Skipped, check, require_room, tell

# ISA 6.0 for sm_50, which every driver since 2017 compiles for every GPU that it supports.
PTX = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry scramble(.param .u64 values) {
  .reg .b32 %r<3>;
  .reg .b64 %rd<3>;
  ld.param.u64 %rd0, [values];
  cvta.to.global.u64 %rd0, %rd0;
  mov.u32 %r0, %tid.x;
  mul.wide.u32 %rd1, %r0, 4;
  add.u64 %rd2, %rd0, %rd1;
  ld.global.u32 %r1, [%rd2];
  mad.lo.u32 %r2, %r1, 3, %r0;
  st.global.u32 [%rd2], %r2;
  ret;
}
"""
_THREADS = 128
_CAPABILITY = (75, 76)  # the attributes of its major and minor
_COMPUTE_MODE = 20  # an attribute, with these values among others:
_PROHIBITED, _EXCLUSIVE_PROCESS = 2, 3

_Out = c_void_p
# The versioned names: the plain ones take 32-bit sizes and addresses.
ENTRY_POINTS = {
    "cuInit": (c_uint,),
    "cuDriverGetVersion": (_Out,),
    "cuDeviceGetCount": (_Out,),
    "cuDeviceGet": (_Out, c_int),
    "cuDeviceGetName": (_Out, c_int, c_int),
    "cuDeviceGetAttribute": (_Out, c_int, c_int),
    "cuDeviceGetUuid": (_Out, c_int),
    "cuDeviceGetUuid_v2": (_Out, c_int),
    "cuDevicePrimaryCtxRetain": (_Out, c_int),
    "cuCtxSetCurrent": (c_void_p,),
    "cuCtxSynchronize": (),
    "cuMemGetInfo_v2": (_Out, _Out),
    "cuMemAlloc_v2": (_Out, c_size_t),
    "cuMemcpyHtoD_v2": (c_uint64, c_void_p, c_size_t),
    "cuMemcpyDtoH_v2": (c_void_p, c_uint64, c_size_t),
    "cuModuleLoadData": (_Out, ctypes.c_char_p),
    "cuModuleGetFunction": (_Out, c_void_p, ctypes.c_char_p),
    "cuLaunchKernel": (c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p),
}


class Driver:
    def __init__(self) -> None:
        name = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
        try:
            self._library = ctypes.CDLL(name)
        except OSError as error:
            if isinstance(error, FileNotFoundError) or str(error).startswith(f"{name}: "):
                raise Skipped("no NVIDIA driver") from None
            raise

    def __call__(self, name: str, *arguments: object) -> None:
        function = getattr(self._library, name)
        function.argtypes = ENTRY_POINTS[name]
        status = function(*arguments)
        if status:
            raise Failed(f"{name} returned {status}", cuda_error=status)

    def number(self, name: str, *arguments: object) -> int:
        value = c_int()
        self(name, byref(value), *arguments)
        return value.value

    def uuid(self, name: str, device: int) -> str | None:
        """Return a device's UUID, or None where this driver lacks the call or refuses it."""
        value = ctypes.create_string_buffer(16)
        try:
            self(name, value, device)
        except (AttributeError, Failed):
            return None
        return value.raw.hex()


def _describe(driver: Driver, index: int) -> dict[str, Any]:
    device, buffer = driver.number("cuDeviceGet", index), ctypes.create_string_buffer(256)
    driver("cuDeviceGetName", buffer, len(buffer), device)
    name = buffer.value.decode(errors="replace")
    major, minor, mode = (
        driver.number("cuDeviceGetAttribute", attribute, device)
        for attribute in (*_CAPABILITY, _COMPUTE_MODE)
    )
    # For a MIG instance the first call names the whole GPU, and the second names the instance.
    whole = driver.uuid("cuDeviceGetUuid", device)
    own = driver.uuid("cuDeviceGetUuid_v2", device) or whole
    return {
        "name": f"{name} (sm_{major}{minor})",
        "identity": own or str(index),
        "architecture": f"sm_{major}{minor}",
        "is_mig": "MIG" in name.split() or whole not in (own, None),
        "is_exclusive": mode == _EXCLUSIVE_PROCESS,
    }


def _inventory() -> str:
    driver = Driver()
    driver("cuInit", 0)
    version = driver.number("cuDriverGetVersion")
    devices = [_describe(driver, index) for index in range(driver.number("cuDeviceGetCount"))]
    cuda = f"{version // 1000}.{version % 1000 // 10}"
    tell(devices=devices, driver_cuda=cuda)
    if not devices:
        raise Failed("the driver counts no devices", cuda_error=100)
    names = ", ".join(dict.fromkeys(device["name"] for device in devices))
    return f"for CUDA {cuda}, with {len(devices)} × {names}"  # noqa: RUF001


class _Device:
    def __init__(self, index: int) -> None:
        self._index = index
        self._memory = c_uint64()
        self._values = [7 * n + 1 for n in range(_THREADS)]

    def copy(self) -> str:
        self._driver = driver = Driver()
        context, data = c_void_p(), (c_uint * _THREADS)(*self._values)
        driver("cuInit", 0)
        device = driver.number("cuDeviceGet", self._index)
        if driver.number("cuDeviceGetAttribute", _COMPUTE_MODE, device) == _PROHIBITED:
            raise Skipped("the GPU's compute mode is set to prohibited")
        driver("cuDevicePrimaryCtxRetain", byref(context), device)
        driver("cuCtxSetCurrent", context)
        free, total = c_size_t(), c_size_t()
        driver("cuMemGetInfo_v2", byref(free), byref(total))
        require_room(free.value)
        driver("cuMemAlloc_v2", byref(self._memory), ctypes.sizeof(data))
        driver("cuMemcpyHtoD_v2", self._memory, data, ctypes.sizeof(data))
        self._expect(self._values, "the data came back from the GPU changed")
        return "to the GPU and back, intact"

    def launch(self) -> str:
        driver, module, kernel = self._driver, c_void_p(), c_void_p()
        driver("cuModuleLoadData", byref(module), PTX)
        driver("cuModuleGetFunction", byref(kernel), module, b"scramble")
        parameters = (c_void_p * 1)(ctypes.addressof(self._memory))
        driver("cuLaunchKernel", kernel, 1, 1, 1, _THREADS, 1, 1, 0, None, parameters, None)
        driver("cuCtxSynchronize")
        self._expect(
            [3 * v + n for n, v in enumerate(self._values)], "the kernel's output is wrong"
        )
        return "a PTX kernel gave the right output"

    def _expect(self, values: list[int], otherwise: str) -> None:
        data = (c_uint * _THREADS)()
        self._driver("cuMemcpyDtoH_v2", data, self._memory, ctypes.sizeof(data))
        if list(data) != values:
            raise Failed(otherwise)


def main(device: int | None = None) -> None:
    if device is None:
        check("driver", _inventory)
        return
    gpu = _Device(device)
    if check("driver-copy", gpu.copy, device):
        check("driver-launch", gpu.launch, device)
