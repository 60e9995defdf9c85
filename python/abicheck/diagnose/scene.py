"""What one scan has worked out about a machine."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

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


class Scene:
    def __init__(self, machine: Machine, kinds: Kinds, installed: Installed | None = None) -> None:
        self._is_what_if = False
        self.machine, self.kinds = machine, kinds
        runtime = self.runtime = machine.runtime
        self.files, self.runner = machine.files, machine.runner
        self.platform = platform_of(runtime, kinds)
        if {"gpu", "driver"} & set(runtime.assumed) and self.platform.binary_format == "elf":
            self.files = AssumedDriver(self.files, runtime)
        self.installed = installed or Installed(runtime.python, self.files, runtime.markers())
        self.obstacle = self.platform.why_unsupported(runtime)  # why nothing can be judged
        self._what_ifs: dict[tuple[str, str], Scene] = {}
        self._gpu_code: dict[str, GpuCode] = {}

    @cached_property
    def process(self) -> Process:
        return self.platform.start(self.runtime, self.files)

    @cached_property
    def loading(self) -> PackageLoader:
        return PackageLoader(self.process, self.files, self.installed, is_what_if=self._is_what_if)

    @cached_property
    def has_driver(self) -> bool:
        runtime = self.runtime
        return bool(runtime.assumed or runtime.gpus) or self.platform.finds_driver(
            runtime, self.files
        )

    def gpu_code(self, path: str) -> GpuCode:
        if path not in self._gpu_code:
            self._gpu_code[path] = self.files.gpu_code(path)
        return self._gpu_code[path]

    def afresh(self, installed: Installed | None = None) -> Scene:
        """Return a scene that reads the host's files again, as it must once a repair wrote some."""
        return Scene(this_machine(self.runtime), self.kinds, installed)

    def with_default_folders(self, folders: tuple[str, ...]) -> Scene:
        """What if the loader searched these too, as after os.add_dll_directory on Windows?"""
        key = ("", "\0".join(folders))
        if key not in self._what_ifs:
            search = self.runtime.search
            search = search._replace(default_folders=(*search.default_folders, *folders))
            runtime = replace(self.runtime, search=search)
            self._what_ifs[key] = self._what_if(runtime)
        return self._what_ifs[key]

    def with_variable(self, name: str, value: str) -> Scene:
        """What if this environment variable had that value? Fixes are tried here first."""
        if (name, value) not in self._what_ifs:
            environment = {**self.runtime.environment, name: value}
            runtime = replace(self.runtime, environment=environment, loaded=())
            self._what_ifs[name, value] = self._what_if(runtime)
        return self._what_ifs[name, value]

    def _what_if(self, runtime: Runtime) -> Scene:
        other = Scene(self.machine._replace(runtime=runtime), self.kinds, self.installed)
        other._is_what_if = True
        return other
