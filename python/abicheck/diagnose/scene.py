"""What one scan has worked out about a machine."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cached_property
from typing import Any

from abicheck.binary.fatbin import GpuCode
from abicheck.diagnose.kinds import Kinds
from abicheck.diagnose.platforms import platform_of
from abicheck.loader.in_context import PackageLoader
from abicheck.loader.process import Process
from abicheck.machine import Machine
from abicheck.machine.assumed_driver import AssumedDriver
from abicheck.machine.disk import this_machine
from abicheck.machine.runtime import Runtime
from abicheck.packages.installed import Installed
from abicheck.system.memo import memo_on_first


class Scene:
    def __init__(self, machine: Machine, kinds: Kinds, installed: Installed | None = None) -> None:
        self._is_what_if = False
        self.machine, self.kinds = machine, kinds
        runtime = self.runtime = machine.runtime
        self.files, self.runner = machine.files, machine.runner
        self.platform = platform_of(runtime, kinds)
        is_assumed = {"gpu", "driver"} & set(runtime.assumed) and not runtime.has_only_amd
        if is_assumed and self.platform.binary_format == "elf":
            self.files = AssumedDriver(self.files, runtime)
        self.installed = installed or Installed(runtime.python, self.files, runtime.markers())
        self.obstacle = self.platform.why_unsupported(runtime)  # why nothing can be judged
        self._what_ifs: dict[object, Scene] = {}

    @cached_property
    def process(self) -> Process:
        return self.platform.start(self.runtime, self.files)

    @cached_property
    def loading(self) -> PackageLoader:
        return PackageLoader(self.process, self.files, self.installed, is_what_if=self._is_what_if)

    @cached_property
    def has_driver(self) -> bool:
        is_given = bool(self.runtime.assumed or self.runtime.gpus) and not self.runtime.has_only_amd
        return is_given or self.platform.finds_driver(self.runtime, self.files)

    @cached_property
    def has_condas_python(self) -> bool:
        """Whether conda installed the Python, even if a virtual environment was made from it."""
        return self.files.is_folder(os.path.join(self.runtime.python.base_prefix, "conda-meta"))

    @memo_on_first
    def gpu_code(self, path: str) -> GpuCode:
        return self.files.gpu_code(path)

    def afresh(self, installed: Installed | None = None) -> Scene:
        """Return a scene that reads the host's files again, as it must once a repair wrote some."""
        return Scene(this_machine(self.runtime), self.kinds, installed)

    def with_gpus_of(self, runtime: Runtime) -> Scene:
        """Return the scene with other GPUs or another driver. What the loader does is shared."""
        other = Scene(self.machine._replace(runtime=runtime), self.kinds, self.installed)
        if type(other.files) is type(self.files) and not self.obstacle:
            other.files, other.process, other.loading = self.files, self.process, self.loading
        return other

    def with_default_folders(self, folders: tuple[str, ...]) -> Scene:
        """Return the scene in which these are searched too, as after os.add_dll_directory."""
        search = self.runtime.search
        search = search._replace(default_folders=(*search.default_folders, *folders))
        return self._what_if(folders, search=search)

    def with_variable(self, name: str, value: str) -> Scene:
        """Return the scene in which a variable has that value. Fixes are tried there first."""
        environment = {**self.runtime.environment, name: value}
        return self._what_if(f"{name}={value}", environment=environment, loaded=())

    def before_torch(self) -> Scene:
        """Return the scene of a process that has not imported torch."""
        return self._what_if(None, torch=None, loaded=())

    def _what_if(self, key: object, **changes: Any) -> Scene:
        if key not in self._what_ifs:
            machine = self.machine._replace(runtime=replace(self.runtime, **changes))
            other = self._what_ifs[key] = Scene(machine, self.kinds, self.installed)
            other._is_what_if = True
        return self._what_ifs[key]
