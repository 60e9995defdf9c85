"""Checks a wheel's binaries against its Python and ABI tags, including abi3."""

import os
import re

from abicheck.findings import Evidence
from abicheck.knowledge.symbols import origin_of
from abicheck.packages import modules
from abicheck.qa.contents import Contents, Member
from abicheck.qa.suppliers import from_outside
from abicheck.system.text import count, listed

_PYTHON_LIBRARY = r"(?i)(?:libpython3\.|python3)(\d+)(t?)[a-z]*\.(?:so|dll)"


def check(wheel: Contents) -> None:
    tags = wheel.promises.tags
    if not all(tag.interpreter.startswith(("cp", "py")) for tag in tags):
        wheel.not_checked.append("its Python tag, which is not CPython's")
        return
    shown = listed(f"{tag.interpreter}-{tag.abi}" for tag in tags)
    exact = {_exact_python(tag.interpreter, tag.abi) for tag in tags}
    wanted = {version for version in exact if version}
    if None in exact:
        wanted.update(f"3.{minor}" for minor in wheel.promises.pythons)
    for member in wheel.members:
        if re.match(_PYTHON_LIBRARY, os.path.basename(member.name)):
            continue  # a bundled interpreter is not what `import` loads
        built = _python_of(member, None in exact)
        offered = {_python_of(other, None in exact) for other in wheel.variants(member)}
        # A package that ships one file for each of several Pythons has chosen which to support.
        if built and not (wanted <= offered or (None in exact and len(offered) > 1)):
            message = f"works on Python {built} alone, but the wheel's tag is {shown}"
            fix = "build it for the tag's Python (for abi3, with py_limited_api=True)"
            member.report("packaging/python-tag", message, fix)
        elif not built and None in exact:
            _check_stable_abi(wheel, member, shown)


def _exact_python(python: str, abi: str) -> str | None:
    """Return the one Python version that a tag allows, or None if it allows several."""
    found = re.fullmatch(r"cp3(\d+)(t?)[a-z]*", python if abi == "none" else abi)
    return f"3.{found[1]}{found[2]}" if found else None


def _python_of(member: Member, tag_is_for_many: bool) -> str | None:
    """Return the one Python version that a binary works on, or None if it is not tied to one."""
    linked = (re.match(_PYTHON_LIBRARY, name) for name in member.binary.needed)
    named = modules.python_in_name(member.name)
    if named and tag_is_for_many and not modules.is_extension_module(member.name, member.binary):
        # The name does not matter for a file that is loaded by path, as by torch.ops.load_library.
        named = None
    return named or next((f"3.{found[1]}{found[2]}" for found in linked if found), None)


def _unseen_libraries(wheel: Contents, member: Member) -> list[str]:
    """Return the libraries that may define a symbol of an ELF binary, but that were not read."""
    if member.binary.format != "elf":
        return []
    users = wheel.loaded_with(member)
    supplied = (name for user in users for name, by in from_outside(wheel, user).items() if by)
    unread = (name for user in users for name in user.binary.needed if wheel.unread(name))
    return list(dict.fromkeys([*supplied, *unread]))


def _check_stable_abi(wheel: Contents, member: Member, tag: str) -> None:
    used = [
        name
        for name, _, library in member.imports
        # A Windows binary says which DLL each symbol comes from.
        if origin_of(name) == "python"
        and (member.binary.format == "elf" or (library or "").lower().startswith("python"))
    ]
    if not used:
        return
    import abi3info  # 30 ms, so only for a binary that calls Python

    added = {symbol.name: item.added.minor for symbol, item in abi3info.FUNCTIONS.items()}
    added |= {symbol.name: item.added.minor for symbol, item in abi3info.DATAS.items()}
    least, beside = min(wheel.promises.pythons, default=0), wheel.others(member)
    beyond = [
        name
        for name in used
        if added.get(name, least + 1) > least and not any(b.symbols.defines(name) for b in beside)
    ]
    if not beyond:
        return
    unseen = _unseen_libraries(wheel, member)
    if shims := [name for name in unseen if ".abi3." in name]:
        # A library that is itself built for the stable ABI is where a project fills its gaps.
        wheel.not_checked.append(f"that {listed(shims)} defines {listed(beyond)}")
        return
    unless = (Evidence("unless defined by", listed(unseen)),) if unseen else ()
    shown = (f"{name} (from 3.{added[name]})" if name in added else name for name in beyond)
    member.report(
        "packaging/abi3",
        f"uses {count(len(beyond), 'symbol')} outside Python 3.{least}'s stable ABI, "
        f"but the wheel's tag is {tag}",
        f"compile with Py_LIMITED_API=0x03{least:02X}0000, or build a wheel per Python",
        "warning" if unseen else "error",
        evidence=(Evidence("uses", listed(shown)), *unless),
        symbols=tuple(beyond),
    )
