"""python-abi: built for another Python."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from abicheck.diagnose import remedies
from abicheck.diagnose.case import Case, names_of, needs
from abicheck.findings import Evidence, Finding
from abicheck.findings.actions import Way
from abicheck.knowledge.symbols import origin_of
from abicheck.loader.process import MissingLibrary, MissingSymbol
from abicheck.packages import modules
from abicheck.system.text import count, minor_release


def diagnose(case: Case) -> Iterator[Finding]:
    path, python = case.target.path, case.runtime.python
    is_elf = case.binary is not None and case.binary.format == "elf"
    if case.resolution.loads and is_elf and modules.is_importable(path, python):
        return
    ours = minor_release(python.version)
    symbols = names_of(case.claim(MissingSymbol, lambda p: origin_of(p.symbol.name) == "python"))
    missing = case.claim(MissingLibrary, lambda p: python_of_library(p.name) not in (None, ours))
    libraries = [problem.name for problem in missing]
    theirs = modules.python_in_name(path)
    is_module = case.binary is not None and modules.is_extension_module(path, case.binary)
    if is_module and case.binary and case.binary.format == "pe":
        # A bundled copy of another Python's DLL loads, and is an interpreter that never started.
        libraries += [
            name for name in case.binary.needed if python_of_library(name) not in (None, ours)
        ]
    evidence = list(needs(symbols))
    has_wrong_tag = is_module and not modules.is_importable(path, python)
    if not (has_wrong_tag or libraries or symbols):
        return
    finding = other_python(symbols, next(iter(libraries), None), ours, remedies.fresh_copy(case))
    if has_wrong_tag:
        message = f"built for Python {theirs}, so Python {ours} does not import it"
        if theirs == ours:
            message = "its name is tagged for another platform, so `import` passes it over"
        wanted = modules.stem_of(path) + python.extension_suffixes[0]
        evidence += [Evidence("named", os.path.basename(path)), Evidence("looked for", wanted)]
        finding = replace(finding, code="python-abi/wrong-tag", message=message)
    yield replace(finding, evidence=tuple(evidence))


def other_python(
    symbols: tuple[str, ...], library: str | None, ours: str | None, way: Way
) -> Finding:
    """Describe a binary that lacks these symbols of Python's, or else another Python's library."""
    code, lacks = "python-abi/missing-symbol", count(len(symbols), "symbol")
    message = f"built for another Python: {ours or 'this one'} lacks {lacks} it uses"
    if library:
        code, this = "python-abi/other-libpython", f"Python {ours}" if ours else "another Python"
        message = f"linked to Python {python_of_library(library)}, but this is {this}"
    return Finding(code, message, library=library, symbols=symbols, advice=(way,))


def python_of_library(name: str) -> str | None:
    found = re.match(r"(?:lib)?python(\d)\.?(\d+)", name.lower())
    return f"{found[1]}.{found[2]}" if found else None
