"""Judging packages on the loader model, as they would be with some of them replaced."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from functools import cached_property

from abicheck.diagnose import driver, gpu_arch
from abicheck.diagnose.scene import Scene
from abicheck.diagnose.target import Target
from abicheck.diagnose.verdict import Judge
from abicheck.findings import Finding
from abicheck.sources import wheels

# A preview has a wheel's symbol tables, but not its Python source, its data or its GPU code.
_SHOWN_BY_A_PREVIEW = frozenset(
    {
        "cxx-runtime",
        "cxx11-abi",
        "glibc/version-too-old",
        "missing-symbol/other-package",
        "python-abi",
        "torch-abi",
    }
)


def is_shown_by_a_preview(finding: Finding) -> bool:
    return not _SHOWN_BY_A_PREVIEW.isdisjoint((finding.family, finding.code))


class Trial:
    def __init__(self, scene: Scene, folders: Iterable[str]) -> None:
        """`folders` are unpacked wheels, which take the place of the installed packages."""
        stage = wheels.set_up(
            (), scene.machine, scene.kinds, list(folders), None, contextlib.ExitStack()
        )
        self.scene = Scene(stage.machine, scene.kinds)

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self.scene)

    def first_fault(self, name: str, *, is_preview: bool = False) -> Finding | None:
        faults = self._faults(name)
        if is_preview:
            faults = filter(is_shown_by_a_preview, faults)
        return next(faults, None)

    def _faults(self, name: str) -> Iterator[Finding]:
        owner, scene = self.scene.installed.distribution(name), self.scene
        if name == "torch":
            failure = scene.process.failure
            yield from self._judge.why_torch_fails(failure) if failure else ()
            on_the_gpu = (*gpu_arch.of_torch(scene), *driver.of_machine(scene))
            yield from (finding for finding in on_the_gpu if finding.severity == "error")
            return
        paths = filter(scene.files.is_file, owner.binaries if owner else ())
        targets = [Target(path, package=scene.installed.package_of(path)) for path in paths]
        for target in targets:
            yield from filter(_is_fault, self._judge.verdict(target).findings)
        for chooser in self._judge.choosers.of_scan(targets, everything=False):
            yield from filter(_is_fault, chooser.findings())


def _is_fault(finding: Finding) -> bool:
    return finding.severity == "error" or finding.code == "torch-abi/torch-does-not-import"
