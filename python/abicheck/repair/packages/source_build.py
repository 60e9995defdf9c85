"""Builds a package's wheel from its source, against the torch and NumPy that are installed."""

import os
import tempfile
import warnings

from build import BuildBackendException, BuildException, ProjectBuilder

from abicheck.advice.adviser import adviser_for
from abicheck.advice.setup import MachineSetup
from abicheck.advice.source import has_kernels, variables
from abicheck.diagnose.building import toolchain
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding
from abicheck.index.installer import StepFailed
from abicheck.knowledge.recipes import Recipe, recipe_for
from abicheck.packages.distribution import canonical
from abicheck.packages.origin import is_url, is_wheel, origin_of
from abicheck.repair.packages import source_tree
from abicheck.repair.packages.build_environment import BuildEnvironment
from abicheck.repair.packages.model import Say
from abicheck.system.text import listed

_NO_OBSTACLE = "toolchain/compiler-too-new"  # Such a build often loads, and it is verified anyway.


def obstacle(scene: Scene, source: str) -> str | None:
    """Return why `source` cannot be built here, as far as that shows without trying."""
    owner = next((d for d in scene.installed.distributions if origin_of(d) == source), None)
    if is_wheel(source):
        return f"it was installed from {source}, which is a wheel and holds no source"
    if not is_url(source):
        if not os.path.exists(source):
            return f"its source, {source}, is no longer there"
        projects = (os.path.join(source, name) for name in ("pyproject.toml", "setup.py"))
        if os.path.isdir(source) and not any(map(os.path.isfile, projects)):
            return f"{source} no longer holds a pyproject.toml or a setup.py"
    if owner and owner.editable_project:
        return f"it is an editable install: a rebuild writes into {source}, and cannot be undone"
    name = owner.name if owner else canonical(os.path.basename(source).rpartition("-")[0])
    faults = toolchain.for_a_package(scene, has_kernels(name, MachineSetup(scene)))
    return next(
        (_with_its_fix(adviser_for(scene)(f)) for f in faults if f.code != _NO_OBSTACLE), None
    )


def _with_its_fix(fault: Finding) -> str:
    return f"{fault.message}; {fault.fix.summary}" if fault.fix else fault.message


def build(scene: Scene, name: str, source: str, folder: str, say: Say) -> str:
    """Build a wheel into `folder` and return its path. Nothing else is changed."""
    recipe = recipe_for(name) or Recipe(name)
    os.makedirs(folder, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="abicheck-build-") as scratch,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")  # The library repeats every warning of the project's build.
        project = source_tree.prepare(source, scratch)

        def supply(requirements: set[str]) -> None:
            if lacking := environment.lacking(requirements):
                say(f"fetching {listed(lacking)}, for the build of {name} only")
                environment.install(lacking)

        try:
            environment = BuildEnvironment(scene, scratch, variables(name, MachineSetup(scene)))
            builder = ProjectBuilder(project, environment.python, environment.run)
            supply({*builder.build_system_requires, *recipe.build_requirements})
            supply(builder.get_requires_for_build("wheel"))
            say(f"building {name} from {source}")
            wheel = builder.build("wheel", folder)
        except BuildBackendException as error:
            raise StepFailed(f"the build of {name} failed: {error.exception}") from None
        except (BuildException, StepFailed, ValueError) as error:
            raise StepFailed(f"the build of {name} failed: {error}") from None
    if (built := canonical(os.path.basename(wheel).partition("-")[0])) != name:
        os.remove(wheel)
        raise StepFailed(f"{source} now builds {built}, not {name}")
    return wheel
