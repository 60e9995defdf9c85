"""Judging packages on the loader model, as they would be with some of them replaced."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from functools import cached_property

from abicheck.diagnose import driver, gpu_arch
from abicheck.diagnose.scene import Scene
from abicheck.diagnose.target import Target
from abicheck.diagnose.verdict import Judge
from abicheck.findings import Finding
from abicheck.findings.needs import SupplyLibrary
from abicheck.packages import variants
from abicheck.repair.packages.causes import lacks_a_library, needs_of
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


def is_for_another_torch(path: str, scene: Scene) -> bool:
    """Return whether a file is named for another release of torch than the installed one."""
    mark = variants.torch_mark(variants.marks_in(os.path.basename(path)))
    return mark is not None and variants.suits(mark, scene.runtime, has_driver=False) is False


class Trial:
    def __init__(self, scene: Scene, folders: Iterable[str]) -> None:
        """Lay the unpacked wheels in `folders` over the installed packages."""
        stage = wheels.set_up(
            (), scene.machine, scene.kinds, list(folders), None, contextlib.ExitStack()
        )
        self.scene = Scene(stage.machine, scene.kinds)

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self.scene)

    def first_fault(
        self, name: str, *, is_preview: bool = False, is_partial: bool = False
    ) -> Finding | None:
        """Return a package's first error. A library that the machine lacks comes after all others.

        With `is_partial`, the files that are named for another release of torch are left out.
        """
        lacking = None
        for fault in self._faults(name, is_partial):
            if not is_preview or is_shown_by_a_preview(fault):
                if not lacks_a_library(fault):
                    return fault
                lacking = lacking or fault
        return lacking

    def _faults(self, name: str, is_partial: bool) -> Iterator[Finding]:
        owner, scene = self.scene.installed.distribution(name), self.scene
        if name == "torch":
            failure = scene.process.failure
            yield from self._judge.why_torch_fails(failure) if failure else ()
            on_the_gpu = (*gpu_arch.of_torch(scene), *driver.of_machine(scene))
            yield from (finding for finding in on_the_gpu if finding.severity == "error")
            return
        paths = list(filter(scene.files.is_file, owner.binaries if owner else ()))
        if is_partial:
            paths = [path for path in paths if not is_for_another_torch(path, scene)] or paths
        targets = [Target(path, package=scene.installed.package_of(path)) for path in paths]
        # Python code may load the libraries of what it requires, which only a real import shows.
        required = scene.installed.dependencies.required_by(owner) if owner else ()
        suppliers = filter(None, map(scene.installed.distribution, required))
        at_hand = {os.path.basename(path) for each in suppliers for path in each.binaries}
        for target in targets:
            for fault in filter(_is_fault, self._judge.verdict(target).findings):
                if not (needs_of(SupplyLibrary, fault) and fault.library in at_hand):
                    yield fault
        for chooser in self._judge.choosers.of_scan(targets, everything=False):
            yield from filter(_is_fault, chooser.findings())


def _is_fault(finding: Finding) -> bool:
    return finding.severity == "error" or finding.code == "torch-abi/torch-does-not-import"
