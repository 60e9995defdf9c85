"""Whether anything here loads a binary that would fail. Each rule gives a reason why not."""

import os
from functools import cached_property

from abicheck.diagnose.scene import Scene
from abicheck.diagnose.torch.torch_release import users_of_torch
from abicheck.knowledge import cuda_libraries, packages
from abicheck.knowledge.symbols import (
    is_bundled_name,
    is_torch_library,
    library_stem,
    name_key,
    origin_of,
)
from abicheck.loader.process import MissingLibrary, MissingSymbol, Problem, Rejected
from abicheck.packages import cargo, modules, numpy_builds, source_hints, variants
from abicheck.packages.imports import imports_of
from abicheck.packages.installed import Package
from abicheck.system.memo import memo_on_first
from abicheck.system.text import listed, numbers

_NEVER_LOADED = {
    "linker-script": "it is a script for the linker",
    "pe": "it is for Windows",
    "mach-o": "it is for macOS",
}


class Part(str):
    """The reason why a binary is unused, for a part that a user may want. It earns a warning."""


def _shows_another_target(problem: Problem) -> bool:
    """Return whether it shows a sound file that was built for another machine or torch."""
    if isinstance(problem, MissingSymbol):
        return origin_of(problem.symbol.name) == "torch"
    if isinstance(problem, Rejected):
        return problem.reason in ("other-machine", "other-system")
    return True


class PackageUsage:
    def __init__(self, package: Package, scene: Scene) -> None:
        self._package, self._runtime, self._loading = package, scene.runtime, scene.loading
        self._in_process = {loaded.binary for loaded in scene.process.libraries}
        self._has_driver = scene.has_driver
        self._reasons: dict[str, str | None] = {}

    def why_unused(self, path: str) -> str | None:
        """Return why nothing here loads a binary that fails to load, or None if something may."""
        if path not in self._reasons:
            self._reasons[path] = None  # so that a cycle of libraries ends
            self._reasons[path] = self._decide(path)
        return self._reasons[path]

    def why_unused_though_loadable(self, path: str) -> str | None:
        """Return why nothing here runs a binary that would fail only after loading."""
        if self._loading.alone(path).binary in self._in_process:
            return None
        if reason := self._hidden_build(path):
            return reason
        if self._is_picked(path):
            return None
        if picked := next(filter(self._is_picked, self._marked_families.get(path, ())), None):
            return f"it is a variant of {os.path.basename(picked)}, which suits this runtime"
        is_alone = self._package.is_python and not self._loading.users_of(path, self._package)
        return self._plug_in(path) if is_alone else None

    def is_passed_over(self, path: str) -> bool:
        """Return whether it is the variant for another torch, beside one for this torch."""
        family = self._marked_families.get(path, [path])
        return self._is_for_another_torch(path) and not all(map(self._is_for_another_torch, family))

    def _decide(self, path: str) -> str | None:
        if self._loading.alone(path).binary in self._in_process:
            return None
        if reason := self._needs_only_the_driver(path) or self._hidden_build(path):
            return reason
        users = self._loading.users_of(path, self._package)
        is_wanted = not all(map(self.why_unused, users))
        if is_wanted or self._is_picked(path) or self._is_gpu_back_end(path):
            return None
        if path in self._marked_families and self._is_for_another_torch(path):
            return self._for_another_torch(path, self._marked_families[path])
        rules = [self._not_for_loading, self._other_variant, self._other_library_version]
        if self._package.is_python:
            rules += [
                self._other_copy,
                self._only_carried,
                self._only_preloaded,
                self._optional_feature,
                self._plug_in,
                self._separate_part,
            ]
        return next(filter(None, (rule(path) for rule in rules)), None)

    def _needs_only_the_driver(self, path: str) -> str | None:
        missing = self._missing_libraries(path)
        if missing and not self._has_driver and all(map(cuda_libraries.is_driver_library, missing)):
            return "it needs only the NVIDIA driver, and is not loaded on a machine without one"
        return None

    def _hidden_build(self, path: str) -> str | None:
        first = modules.imported_instead(path, self._runtime.python, self._package.files)
        if not (first and self._package.is_python and self._is_module(path)):
            return None
        is_linked_to = self._loading.users_of(path, self._package)
        return None if is_linked_to else f"Python imports {os.path.basename(first)} instead"

    def _not_for_loading(self, path: str) -> str | None:
        problem = next(iter(self._loading.alone(path).problems), None)
        if not isinstance(problem, Rejected) or problem.user is not None:
            return None
        if problem.reason == "linker-script" and not self._is_module(path):
            return _NEVER_LOADED[problem.reason]
        # A package with nothing else to load was installed from the wrong wheel.
        harmless = self._package.is_python and (
            self._has_working_entry or not self._is_module(path)
        )
        if self._runtime.is_windows and problem.reason in ("other-system", "mach-o"):
            is_misnamed = path.lower().endswith((".dll", ".pyd"))
            return "it is not for Windows" if harmless and not is_misnamed else None
        return _NEVER_LOADED.get(problem.reason) if harmless and not path.endswith(".so") else None

    def _other_variant(self, path: str) -> str | None:
        family = self._marked_families.get(path)
        if family is None or self._is_always_imported(path):
            return None
        # `import` does not fall back on a later build of the same module.
        others = [other for other in family if other != path and not self._hidden_build(other)]
        others = [other for other in others if not self._is_for_another_torch(other)]
        return self._why_another_variant_counts(path, others)

    @memo_on_first
    def _is_for_another_torch(self, path: str) -> bool:
        mark = variants.torch_mark(self._marks(path))
        return mark is not None and self._suits(mark) is False

    def _for_another_torch(self, path: str, family: list[str]) -> str | None:
        """Excuse the variant for another torch. If none fits, the newest that fails is broken."""
        mark = variants.torch_mark(self._marks(path)) or ""
        reason = f"it is the variant for another torch ({mark})"
        if self.is_passed_over(path):
            return reason

        def rank(other: str) -> tuple[object, ...]:
            marks = self._marks(other)
            misfits = sum(self._suits(each) is False for each in marks)
            release = variants.release_in(variants.torch_mark(marks) or "")
            return not self._works(other), -misfits, release, other

        package = self._package
        if path != max(family, key=rank):
            return reason
        if self._always_loads(path) and not any(map(self._works, family)):
            return None
        takes_any = not variants.spells_out_the_release(package, path, mark)
        if takes_any and any(map(self._works, family)):
            return reason
        if variants.loads_only_for_some_torches(package):
            return reason
        has_more = any(self._is_working_entry(p) for p in package.binaries if p not in family)
        is_optional = (has_more or self._is_module(path)) and not self._always_loads(path)
        if is_optional and not variants.import_needs_a_library(package):
            return Part("this part of its package has no variant for this torch")
        return None

    def _other_copy(self, path: str) -> str | None:
        """Excuse a library that has a working copy in a folder whose name tells nothing."""
        copies = (p for p in self._package.named(os.path.basename(path)) if p != path)
        usable = (p for p in copies if self._works(p) and not self._is_for_another_torch(p))
        working = next((p for p in usable if self._are_alternatives(path, p)), None)
        if working is None or (self._is_module(path) and self._is_imported(path)):
            return None
        reason = (
            f"its package also has {os.path.relpath(working, self._package.folder)}, which loads"
        )
        problems = self._loading.best(path, self._package).resolution.problems
        if any(map(_shows_another_target, problems)):
            return reason
        return Part(reason) if all(isinstance(p, MissingSymbol) for p in problems) else None

    def _are_alternatives(self, path: str, other: str) -> bool:
        """Return whether the same code stands before both, and does not name only the first."""
        root = os.path.commonpath([path, other])
        ours, theirs = (os.path.relpath(p, root).split(os.sep)[:-1] for p in (path, other))
        package, own = self._package, [name for name in ours if name not in theirs]
        if not own or (ours and package.files.is_file(os.path.join(root, ours[0], "__init__.py"))):
            return False

        def is_named(folders: list[str]) -> bool:
            return any(source_hints.mentions(package, *source_hints.as_strings(f)) for f in folders)

        others = [name for name in theirs if name not in ours]
        return not is_named(own) or not others or is_named(others)

    def _only_carried(self, path: str) -> str | None:
        is_off_the_path = os.path.dirname(path) not in self._runtime.python.path
        if not (is_off_the_path and self._is_module(path)):
            return None
        if not cargo.is_out_of_reach(self._package, path):
            return None
        if not self._has_working_entry and source_hints.loads_by_path(self._package):
            return None  # the package has nothing else that its loading code could mean
        reason = "its folder is no Python package, and nothing in its package imports from there"
        return reason if cargo.is_plainly_data(self._package, path) else Part(reason)

    def _is_always_imported(self, path: str) -> bool:
        """Tell whether the package imports this module on every machine.

        A module whose path names a CUDA or a CPU does not count, because the file that imports
        it may be a back end that the package picks at run time.
        """
        folder = os.path.relpath(os.path.dirname(path), self._package.folder)
        return (
            not variants.marks_in(f"{folder}/{modules.stem_of(path)}")
            and not modules.dotted_variant(path)
            and modules.is_importable(path, self._runtime.python)
            and self._is_module(path)
            and self._is_imported(path)
        )

    def _other_library_version(self, path: str) -> str | None:
        """Excuse one of several files for different versions of a library, such as FFmpeg."""
        if not (family := self._numbered_families.get(path)):
            return None
        others = self._wanting_other_versions(
            family[0], *self._missing_libraries(path, alone=False)
        )
        return self._why_another_variant_counts(path, [p for p in others if p != path])

    @memo_on_first  # A thousand numbered kernels all lack the same.
    def _wanting_other_versions(self, first: str, *names: str) -> list[str]:
        """Return the files of this one's family that need another version of one of `names`."""

        def wants_another(path: str) -> bool:
            closure = self._loading.best(path, self._package).resolution.closure
            needed = {name for loaded in closure for name in loaded.binary.needed}
            stems = set(map(library_stem, needed))
            return any(name not in needed and library_stem(name) in stems for name in names)

        return list(filter(wants_another, self._numbered_families[first]))

    def _why_another_variant_counts(self, path: str, others: list[str]) -> str | None:
        """Return why this variant is unused: another one loads.

        If none loads, only the one most likely to be chosen is reported as broken.
        """
        if working := next(filter(self._can_stand_in, others), None):
            return f"it is a variant of {os.path.basename(working)}, which loads"

        def likelihood(other: str) -> tuple[bool, bool, int, str]:
            missing = len(self._missing_libraries(other, alone=False))
            importable = modules.is_importable(other, self._runtime.python)
            return self._is_picked(other), importable, -missing, other

        likeliest = max([path, *others], key=likelihood)
        return None if likeliest == path else f"it is a variant of {os.path.basename(likeliest)}"

    def _is_gpu_back_end(self, path: str) -> bool:
        """Return whether it is the CUDA library that a package named "gpu" is installed for."""
        owner = self._package.distribution
        return (
            self._has_driver
            and owner is not None
            and "gpu" in owner.name.split("-")
            and variants.marks_in(os.path.basename(path)) == ["cuda"]
        )

    def _only_preloaded(self, path: str) -> str | None:
        problems = self._loading.alone(path).problems
        reasons = {getattr(problem, "reason", None) for problem in problems}
        can_be_preloaded = reasons <= {"static-tls", "noopen"} and not self._is_module(path)
        if problems and can_be_preloaded and source_hints.mentions(self._package, "LD_PRELOAD"):
            return "its package passes it to other programs in LD_PRELOAD, where it loads"
        return None

    def _optional_feature(self, path: str) -> str | None:
        missing = self._missing_libraries(path)
        if not missing or not all(map(self._is_third_party, missing)):
            return None
        is_named = self._is_module(path) or source_hints.names_library(self._package, path)
        if self._has_working_entry and not (is_named and self._always_loads(path)):
            is_idle = not self._has_driver and any(map(cuda_libraries.cuda_library, missing))
            if is_named and not is_idle:
                return Part("an optional part; the rest of its package loads")
            return f"it is an optional part that needs {listed(missing, 2)}"
        is_for_cuda = any(is_torch_library(name) and "cuda" in name for name in missing)
        if is_for_cuda and self._runtime.torch and self._is_found_by_pattern(path):
            return Part("it holds extra GPU kernels, which this torch could not run anyway")
        return None

    def _is_found_by_pattern(self, path: str) -> bool:
        """Return whether its package loads whichever files it finds, and so needs none."""
        return (
            source_hints.mentions(self._package, "glob(")
            and source_hints.loads_by_path(self._package)
            and imports_of(self._package).when(path) == "not-on-import"
        )

    def _separate_part(self, path: str) -> str | None:
        """Excuse a library that only a submodule loads, such as another framework's operators."""
        if self._is_module(path) or modules.links_torch(self._loading.alone(path).binary):
            return None
        lacks_only = (MissingLibrary, MissingSymbol)
        problems = self._loading.best(path, self._package).resolution.problems
        is_whole = all(isinstance(problem, lacks_only) for problem in problems)
        if not (is_whole and self._has_working_module):
            return None
        part = Part("importing its package does not load it, and the rest of the package loads")
        return part if imports_of(self._package).when(path) == "not-on-import" else None

    def _is_third_party(self, name: str) -> bool:
        torch = self._runtime.torch
        if is_torch_library(name):
            return torch is None or (torch.cuda is None and "cuda" in name)
        if cuda_libraries.cuda_library(name):
            return not (self._has_driver and torch and torch.cuda)
        return not is_bundled_name(name) and name_key(name) not in self._shipped_names

    def _plug_in(self, path: str) -> str | None:
        if self._is_module(path) or modules.links_torch(self._loading.alone(path).binary):
            return None
        if source_hints.names_library(self._package, path):
            return None
        if not self._has_working_entry and source_hints.loads_by_path(self._package):
            return None  # the package has nothing else that its loading code could mean
        return "it is a plug-in: no module needs it, and its package's Python does not name it"

    def _is_picked(self, path: str) -> bool:
        """Return whether it is the one of its family whose name matches this runtime."""
        if path not in self._marked_families:
            return False
        marks = self._marks(path)
        owner = self._package.distribution
        if owner and packages.habits_of(owner.name).prefers_cuda_variant and "cuda" in marks:
            return True
        answers = {self._suits(mark) for mark in marks}
        importable = modules.is_importable(path, self._runtime.python)
        return importable and True in answers and False not in answers and "nocublaslt" not in marks

    @memo_on_first
    def _marks(self, path: str) -> list[str]:
        marks = variants.marks_in(os.path.relpath(path, self._package.folder))
        return [*marks, *filter(None, [self._implied_marks.get(path)])]

    def _suits(self, mark: str) -> bool | None:
        return variants.suits(mark, self._runtime, self._has_driver)

    def _missing_libraries(self, path: str, *, alone: bool = True) -> list[str]:
        """Return the libraries that it lacks. With `alone`, only if they explain all its faults."""
        problems = self._loading.best(path, self._package).resolution.problems
        names = [p.name for p in problems if isinstance(p, MissingLibrary)]
        lacks_torch = any(map(is_torch_library, names))
        for problem in problems if alone else ():
            if isinstance(problem, MissingSymbol):
                origin = origin_of(problem.symbol.name)
                if origin == "python" or (origin == "torch" and not lacks_torch):
                    return []
            elif not isinstance(problem, MissingLibrary):
                return []
        return list(dict.fromkeys(names))

    def _always_loads(self, path: str) -> bool:
        return imports_of(self._package).always_loads(path)

    def _is_imported(self, path: str) -> bool:
        return source_hints.imports_unguarded(self._package, modules.module_name(path))

    def _is_module(self, path: str) -> bool:
        binary = self._loading.alone(path).binary
        if binary is None and self._is_imported(path):
            return True
        return modules.is_extension_module(path, binary)

    def _works(self, path: str) -> bool:
        importable = modules.is_importable(path, self._runtime.python)
        return importable and self._loading.best(path, self._package).resolution.loads

    def _can_stand_in(self, path: str) -> bool:
        """Return whether a variant loads and accepts this NumPy, so that it can replace another."""
        numpy, binary = self._runtime.numpy, self._loading.alone(path).binary
        if binary is None or not self._works(path):
            return False
        has_numpy_2 = numpy is not None and numbers(numpy.version) >= (2,)
        return not (has_numpy_2 and numpy_builds.needs_numpy_1(binary, self._package.files))

    def _is_working_entry(self, path: str) -> bool:
        """Return whether it works, and is more than another binary's dependency."""
        return (
            self._works(path)
            and not is_bundled_name(os.path.basename(path))
            and (self._is_module(path) or not self._loading.users_of(path, self._package))
        )

    @cached_property
    def _has_working_entry(self) -> bool:
        return any(map(self._is_working_entry, self._package.binaries))

    @cached_property
    def _has_working_module(self) -> bool:
        return any(self._is_module(path) and self._works(path) for path in self._package.binaries)

    @cached_property
    def _shipped_names(self) -> set[str]:
        owner = self._package.distribution
        shipped = owner.binaries if owner and owner.binaries else self._package.binaries
        return {name_key(os.path.basename(path)) for path in shipped}

    @cached_property
    def _marked_families(self) -> dict[str, list[str]]:
        marked = variants.families(self._package.binaries, self._package.folder, by_number=False)
        return marked | {path: self._numbered_families[path] for path in self._implied_marks}

    @cached_property
    def _implied_marks(self) -> dict[str, str]:
        """Return the marks of files that name their torch by its number alone, as in `2.13/`."""
        package, marks = self._package, dict[str, str]()
        if not (self._runtime.torch and users_of_torch(package.files, package.binaries)):
            return marks
        for first, family in self._numbered_families.items():
            if first == family[0] and users_of_torch(package.files, family):
                spelt = variants.marks_in(os.path.relpath(first, package.folder))
                if not variants.torch_mark(spelt):
                    marks |= variants.implied_torch_marks(family, package.folder)
        return marks if marks and variants.asks_for_torchs_version(package) else {}

    @cached_property
    def _numbered_families(self) -> dict[str, list[str]]:
        paths = self._package.binaries if self._package.is_python else ()
        return variants.families(paths, self._package.folder, by_number=True)
