"""Reading the live runtime."""

from __future__ import annotations

import os
from typing import Any

from abicheck.diagnose.platforms import platform_named
from abicheck.knowledge.cpu import KNOWN_FEATURES
from abicheck.machine import frameworks
from abicheck.machine.files import FileSystem
from abicheck.machine.runtime import Host, Python, Runtime
from abicheck.sources.live import gpus, interpreter


def read_runtime(python: str | None = None) -> Runtime:
    return runtime_from(interpreter.ask(interpreter.choose(python)))


def runtime_from(facts: dict[str, Any]) -> Runtime:
    """Complete what an interpreter said about itself."""
    described, files = _python(facts), FileSystem()
    torch, numpy = facts["packages"]["torch"], facts["packages"]["numpy"]
    runtime = Runtime(
        python=described,
        platform=Host(
            facts["system"], facts["machine"], facts["glibc"], facts["page_size"], _cpu_features()
        ),
        search=platform_named(facts["system"]).read_search(facts),
        torch=torch and frameworks.read_torch(torch, described.path, files),
        numpy=numpy and frameworks.read_numpy(numpy, described.extension_suffixes, files),
        environment=facts["environment"],
        loaded=tuple(facts["loaded"]),
    )
    return gpus.with_this_machines(runtime)


def _python(facts: dict[str, Any]) -> Python:
    stdlib = facts["stdlib"]
    standard = {
        stdlib,
        os.path.join(stdlib, "lib-dynload"),
        os.path.join(facts["base_prefix"], "DLLs"),
        facts["base_prefix"],
        facts["prefix"],
    }
    path = tuple(p for p in dict.fromkeys(facts["path"]) if p not in standard and os.path.isdir(p))
    return Python(
        executable=facts["executable"],
        image=facts["image"],
        version=facts["version"],
        prefix=facts["prefix"],
        base_prefix=facts["base_prefix"],
        extension_suffixes=tuple(facts["extension_suffixes"]),
        path=path,
        site_folders=tuple(facts["site_folders"]),
        user_site=facts["user_site"],
        is_conda=os.path.isdir(os.path.join(facts["prefix"], "conda-meta")),
        has_pip=any(os.path.isdir(os.path.join(entry, "pip")) for entry in path),
        externally_managed=facts["prefix"] == facts["base_prefix"]
        and os.path.exists(os.path.join(stdlib, "EXTERNALLY-MANAGED")),
    )


def _cpu_features() -> tuple[str, ...]:
    try:
        with open("/proc/cpuinfo", encoding="ascii", errors="replace") as file:
            line = next((line for line in file if line.startswith("flags")), "")
    except OSError:
        return ()
    return tuple(sorted(KNOWN_FEATURES.intersection(line.split())))
