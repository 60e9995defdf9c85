"""A symbol that one package needs, and that the installed release of another does not export."""

import re
from collections.abc import Sequence

from abicheck.binary.model import Binary, Import
from abicheck.diagnose.case import Case, names_of
from abicheck.findings import Finding
from abicheck.findings.actions import CurePackages, one_way
from abicheck.knowledge.symbols import origin_of
from abicheck.loader.process import MissingSymbol
from abicheck.packages.distribution import Distribution
from abicheck.system.text import count

# The outermost C++ namespace, or the prefix that a C library gives all its names.
_CPP_NAMESPACE = r"_Z(?:T[VIS])?NK?(\d+)"
_C_PREFIX = r"[a-z][a-z0-9]+_|[A-Z]{3,}(?=[A-Z][a-z]|_)"


def finding_for(case: Case, problems: Sequence[MissingSymbol]) -> Finding | None:
    """Report these symbols as lacking in another package, if one is known to supply their like."""
    ours = case.target.distribution
    theirs = _supplier(case, problems[0].symbol) if ours else None
    if ours is None or theirs is None:
        return None
    symbols = names_of(problems)
    asked = ", ".join(map(str, ours.requirements_on(theirs.name)))
    summary = f"install the release of {theirs.name} that {ours} was built against"
    summary += f" (it admits too many: {asked})" if asked else ""
    summary += f", or a release of {ours.name} that was made for {theirs}"
    return Finding(
        "missing-symbol/other-package",
        f"{ours} needs {count(len(symbols), 'symbol')} that {theirs} does not export",
        advice=one_way(summary, CurePackages(ours.subject)),
        library=problems[0].symbol.library,
        symbols=symbols,
        owners=(ours.as_owner, theirs.as_owner),
    )


def _supplier(case: Case, symbol: Import) -> Distribution | None:
    """Return the other package whose library has that name, or exports the symbol's relatives."""
    installed, package = case.scene.installed, case.target.package
    if package is None or origin_of(symbol.name):
        return None
    declared = (path for other in installed.dependencies_of(package) for path in other.binaries)
    prefix = _family_of(symbol.name)
    for path in (*(loaded.path for loaded in case.resolution.closure), *declared):
        binary = case.scene.files.read(path)
        owner = installed.package_of(case.scene.files.real_path(path)).distribution
        if not isinstance(binary, Binary) or owner in (None, package.distribution):
            continue
        if owner and owner.name == "torch" and "torch" in case.runtime.assumed:
            continue  # The installed release is not the one that is asked about.
        relatives = binary.exports_containing(prefix) if prefix and not symbol.library else ()
        is_named = symbol.library and (binary.soname or "").lower() == symbol.library.lower()
        if is_named or any(_family_of(name) == prefix for name in relatives):
            return owner
    return None


def _family_of(symbol: str) -> str | None:
    if cpp := re.match(_CPP_NAMESPACE, symbol):
        return symbol[cpp.start(1) : cpp.end() + int(cpp[1][:4])]
    return found[0] if (found := re.match(_C_PREFIX, symbol)) else None
