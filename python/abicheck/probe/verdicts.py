"""Turns the results of live checks into findings, and into one summary line for each check."""

import importlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from abicheck.diagnose import cpu_isa, driver
from abicheck.findings import Check, Evidence, Finding, Fix, worst_first
from abicheck.findings.actions import Remedy
from abicheck.knowledge import cuda_errors
from abicheck.knowledge.packages import PROBED
from abicheck.probe.child import Result
from abicheck.system.text import listed

_XID = Fix("look for the driver's reports on this GPU", ("sudo dmesg | grep -i xid",))
_RESCAN = Fix("see whether the files show why, with `abicheck scan`")


def _verdict_of(package: str) -> tuple[str, str, Fix]:
    verdict = importlib.import_module(f"abicheck.kinds.{package}.probe_verdict")
    return verdict.CODE, verdict.MESSAGE, _RESCAN


# These are the checks, in the order that reports show them. Each has the code, message and fix to
# report when it fails without a CUDA error that we know.
CHECKS: dict[str, tuple[str, str, Fix]] = {
    "torch-import": ("torch-abi/import-fails", "`import torch` fails", _RESCAN),
    "libstdcxx-symbols": (
        "cxx-runtime/probe-failed",
        "code from this compiler does not work with the libstdc++ that loads",
        Fix("build extensions with the GCC that this libstdc++ came with"),
    ),
    "torch-extension": (
        "toolchain/probe-failed",
        "an extension built here does not work with this torch, and yours would not either",
        Fix("build extensions with the kind of compiler that built torch"),
    ),
    "driver": ("driver/not-working", "the NVIDIA driver does not start", _XID),
    "driver-copy": ("driver/not-working", "the driver alone cannot copy to this GPU", _XID),
    "driver-launch": ("driver/not-working", "the driver alone cannot run a kernel", _XID),
    "torch-kernel": ("cuda-runtime/check-failed", "torch's own kernels fail", _RESCAN),
    "kernel-launch": ("cuda-runtime/check-failed", "an extension's kernel fails", _XID),
    "launch-limits": ("cuda-runtime/launch-limits", "the GPU does not keep its own limits", _XID),
    "memcpy-arguments": ("cuda-runtime/check-failed", "cudaMemcpy misbehaves", _XID),
    "peer-copy": (
        "cuda-runtime/peer-copy",
        "copies between GPUs fail, as they do where PCIe ACS or the IOMMU is in the way",
        Fix(
            "have those turned off; until then keep NCCL off that path",
            ("export NCCL_P2P_DISABLE=1",),
        ),
    ),
    "attention": (
        "cuda-runtime/attention",
        "one of torch's attention back ends fails on this GPU",
        Fix(
            "upgrade torch, or turn that back end off with torch.backends.cuda.enable_*_sdp(False)"
        ),
    ),
    **{package: _verdict_of(package) for package in PROBED},
    "all-reduce": (
        "cuda-runtime/all-reduce",
        "an all-reduce over NCCL fails, without NVLS and peer-to-peer too",
        Fix("run the probe again with NCCL's own log", ("export NCCL_DEBUG=INFO",)),
    ),
    "gloo": (
        "not-abi/network",
        "the ranks cannot reach each other over gloo",
        Fix("name the interface that they share in GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME"),
    ),
}
# For these checks, knowing which one failed says more than a general CUDA runtime error does.
_OWN_FINDING = ("attention", "all-reduce", "peer-copy")


def findings_of(results: Sequence[Result]) -> Iterator[Finding]:
    driver_works_on = {
        r.device for r in results if r.name == "driver-launch" and r.result == "passed"
    }
    for result in results:
        if result.result == "failed":
            devices = () if result.device is None else (result.device,)
            yield replace(_finding(result, result.device in driver_works_on), devices=devices)
        elif result.in_use and result.device is not None and result.name != "peer-copy":
            # A peer copy does not show which of its GPUs was in use.
            yield Finding(
                "driver/device-busy",
                "a GPU is in use, so checks on it were skipped",
                "note",
                (Evidence(result.name, result.detail),),
                Fix("see what is using it, and probe again when it is free", ("nvidia-smi",)),
                devices=(result.device,),
            )


def _finding(result: Result, driver_works: bool) -> Finding:
    evidence = [Evidence(result.name, result.detail.strip().partition("\n")[0][:500])]
    if driver_works:
        evidence.append(Evidence("ruled out", "the driver alone runs a kernel on this GPU"))
    error = cuda_errors.BY_NUMBER.get(result.cuda_error or 0) or cuda_errors.error_in(result.detail)
    if error and (result.name not in _OWN_FINDING or not error.code.startswith("cuda-runtime")):
        return driver.cuda_error(error, *evidence)
    if result.ending == "illegal-instruction":
        way = Remedy("install a build for this CPU")
        return replace(cpu_isa.illegal_instruction(None, way), evidence=tuple(evidence))
    code, message, fix = CHECKS[result.name]
    if error:
        evidence.append(Evidence("means", error.cause))
    return Finding(
        code,
        message + {"crash": ": it crashes", "hang": ": it hangs"}.get(result.ending or "", ""),
        evidence=tuple(evidence),
        fix=fix,
    )


def merged(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Merge findings with the same cause into one that lists every rank, host and device."""
    alike: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        first = alike.setdefault((finding.code, finding.message), finding)
        alike[finding.code, finding.message] = replace(
            first,
            ranks=tuple(sorted({*first.ranks, *finding.ranks})),
            hosts=tuple(sorted({*first.hosts, *finding.hosts})),
            devices=tuple(sorted({*first.devices, *finding.devices})),
        )
    return tuple(worst_first(alike.values()))


def summary(parts: Iterable[tuple[str, Check]]) -> tuple[Check, ...]:
    """Combine each check's results into one. A place is such as "device 1", "rank 3" or ""."""
    by_name: dict[str, list[tuple[str, Check]]] = {name: [] for name in CHECKS}
    for place, check in parts:
        by_name.setdefault(check.name, []).append((place, check))
    return tuple(_one_line(name, found) for name, found in by_name.items() if found)


def _one_line(name: str, found: list[tuple[str, Check]]) -> Check:
    results = {check.result for _, check in found}
    result = next(r for r in ("failed", "passed", "skipped") if r in results)
    deciding = [(place, check) for place, check in found if check.result == result]
    details = list(dict.fromkeys(check.detail.partition("\n")[0][:300] for _, check in deciding))
    places = dict.fromkeys(place for place, _ in deciding)
    detail = "; ".join(details[:4])
    if any(places) and (result == "failed" or len(places) < len({place for place, _ in found})):
        detail = f"on {listed(places, 8)}: {detail}"
    return deciding[0][1]._replace(name=name, detail=detail)
