"""Meets what installed packages declare, without breaking what the others declare."""

from collections.abc import Iterator

from abicheck.advice.setup import Setup
from abicheck.findings.actions import Ask, Install, Remedy
from abicheck.findings.needs import MeetRequirement, OlderNumpy, OwnRequirements
from abicheck.knowledge.packages import conda_name
from abicheck.knowledge.torch_wheels import index_for
from abicheck.packages.requirement import Requirement
from abicheck.system.text import numbers

_LAST_OF_EACH_NUMPY_1 = ("1.26.4", "1.25.2", "1.24.4", "1.23.5")
_LAST_PYTHON_WITH_NUMPY_1 = (3, 12)  # It has wheels of the last one only.


def is_admitted(name: str, specifier: str, setup: Setup) -> bool:
    """Return whether some release meets both `specifier` and what installed packages declare."""
    wanted = [Requirement(name + specifier), *(line for _, line in setup.declared(name))]
    # Which releases exist is not known here, so those at and beside each bound stand for them.
    bounds = [numbers(clause.version) for r in wanted for clause in r.parsed.specifier]
    tried = (".".join(map(str, (*bound, *more))) for bound in bounds for more in ((), (1,), (0, 1)))
    return not bounds or any(all(r.admits(version) for r in wanted) for version in tried)


def numpy_1(setup: Setup) -> str | None:
    """Return the requirement for NumPy 1, if this Python and every installed package admit it."""
    python = numbers(setup.python or "3")
    if python > _LAST_PYTHON_WITH_NUMPY_1:
        return None
    wanted = [line for _, line in setup.declared("numpy")]
    releases = _LAST_OF_EACH_NUMPY_1[: 1 if python == _LAST_PYTHON_WITH_NUMPY_1 else None]
    best = next((v for v in releases if all(r.admits(v) for r in wanted)), None)
    return best and ("numpy<2" if best == releases[0] else f"numpy=={best}")


def older_numpy(_: OlderNumpy, setup: Setup) -> Iterator[Remedy]:
    if wanted := numpy_1(setup):
        numpy = setup.distribution("numpy")
        action = Install((wanted,), "conda" if numpy and numpy.installer == "conda" else "index")
        yield Remedy("go back to NumPy 1", (action,))


def meeting(need: MeetRequirement, setup: Setup) -> Iterator[Remedy]:
    """Offer a release within the specifier, with what it needs. The installed torch stays."""
    name, specifier = need
    found, summary = setup.distribution(name), f"install {name}{specifier}"
    met = (line for _, line in setup.declared(name) if found and line.is_met_by(found.version))
    clauses = {*specifier.split(","), *(str(c) for line in met for c in line.parsed.specifier)}
    bounds = ",".join(sorted(filter(None, clauses)))
    if specifier and not is_admitted(name, specifier, setup):
        yield Remedy(f"other packages rule out {name}{specifier}, so change one that requires it")
    elif found and found.installer == "conda":
        yield Remedy(summary, (Install((conda_name(name) + bounds,), "conda"),))
    elif found and found.direct_url:  # Its name may be private, so no index is asked for it.
        yield Remedy(f"{summary}, from where your copy came")
    elif name == "torch":
        index = index_for(found.version) if found else None
        action = Install((name + bounds,), origin=index, with_dependencies=True)
        yield Remedy(f"{summary}; other packages may then not fit", (action,))
    else:
        yield Remedy(summary, (_beside_torch((name + bounds,), setup),))


def own_requirements(need: OwnRequirements, setup: Setup) -> Iterator[Remedy]:
    """Offer to install what a package requires and lacks, and to leave the package as it is."""
    name, owner = need.package.name, setup.distribution(need.package)
    if name == "torch":  # Asking for the installed torch changes only the wheels that it pins.
        wanted = f"torch=={owner.version}" if owner else Ask("torch==${TORCH_RELEASE}")
        action = Install((wanted,), with_dependencies=True, restores=True)
        yield Remedy("install the wheels that this torch pins", (action,))
    elif owner and setup.scene:
        unmet = (
            each.requirement.parsed for each in setup.scene.installed.dependencies.unmet(owner)
        )
        lines = tuple(f"{line.name}{line.specifier}" for line in unmet if not line.url)
        if lines:
            yield Remedy(f"install what {name} requires", (_beside_torch(lines, setup),))


def _beside_torch(lines: tuple[str, ...], setup: Setup) -> Install:
    version = setup.version_of("torch")
    return Install((*lines, *([f"torch=={version}"] if version else [])), with_dependencies=True)
