"""Extension modules that a package only carries, such as those that it copies into applications.

They lie in a folder that is no Python package, and that the package's code never leads into.
"""

import os
import re
import sys

from abicheck.packages import modules, source_hints
from abicheck.packages.distribution import canonical
from abicheck.packages.imports import imports_of
from abicheck.packages.installed import Package
from abicheck.system.memo import memo_on_first
from abicheck.system.paths import is_within

# With one of these, a file can import from a folder that it only names in a string.
_INDIRECT_IMPORT = r"sys\.path|__path__ ?[.+=]|import_module|__import__|addsitedir|FileLoader"
_IMPORT = r"(?m)(?:^|[:;])[ \t]*(?:from|import) (?:\([^)]*\)|\\\r?\n|[^#\n])*"


def is_out_of_reach(package: Package, path: str) -> bool:
    """Return whether nothing in the package imports this module, or anything beside it."""
    folder, name = os.path.dirname(path), modules.module_name(path)
    if name != modules.stem_of(path) or not _is_apart(package, folder):
        return False
    dotted = f"{os.path.basename(folder)}.{name}"
    return not (
        source_hints.mentions(package, dotted)
        or imports_of(package).when(path) == "always"
        or (name not in sys.stdlib_module_names and _leads_to(package, name))
        or source_hints.is_named_by_native_code(package, path, dotted)
    )


def is_plainly_data(package: Package, path: str) -> bool:
    """Return whether a user could not mean to import it either."""
    folder = os.path.basename(os.path.dirname(path))
    return (
        not folder.isidentifier()
        or modules.module_name(path) in sys.stdlib_module_names
        or source_hints.mentions(package, *source_hints.as_strings(folder))
    )


@memo_on_first
def _is_apart(package: Package, folder: str) -> bool:
    owner = package.distribution
    if owner is None or folder == owner.site or not is_within(folder, owner.site):
        return False
    packages = [os.path.dirname(p) for p in package.sources() if p.endswith(f"{os.sep}__init__.py")]
    if not packages or package.files.is_file(os.path.join(folder, "__init__.py")):
        return False
    # A namespace package that bears the distribution's name is what its users import.
    top = os.path.relpath(folder, owner.site).partition(os.sep)[0]
    is_inside = any(is_within(folder, each) for each in packages)
    if not is_inside and f"{owner.name}-".startswith(f"{canonical(top)}-"):
        return False
    return not _leads_to(package, os.path.basename(folder))


def _leads_to(package: Package, name: str) -> bool:
    """Return whether any source imports this module or folder, or may load it by its name."""
    word = rf"\b{re.escape(name)}\b"
    for source in source_hints.sources_with(package, name):
        text = source_hints.text_of(package, source)
        if any(re.search(word, statement) for statement in re.findall(_IMPORT, text)):
            return True
        is_indirect = re.search(_INDIRECT_IMPORT, text)
        if is_indirect and re.search(rf"\.{re.escape(name)}[.\"']", text):
            return True
        if any(spelling in text for spelling in source_hints.as_strings(name)) and (
            source in source_hints.loading_sources(package)
            or (is_indirect and imports_of(package).may_run(source))
        ):
            return True
    return False
