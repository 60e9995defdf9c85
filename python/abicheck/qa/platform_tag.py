"""Checks a wheel's binaries against its platform tag: system, machine and C library."""

from abicheck.findings import Evidence
from abicheck.knowledge import gcc, manylinux
from abicheck.qa.contents import Contents, Member
from abicheck.qa.promises import machine_of
from abicheck.system.text import listed

_SYSTEMS = {"elf": "Linux", "pe": "Windows"}
_RETAG = "tag the wheel for the platform that it was built for"


def set_aside_foreign(wheel: Contents) -> list[Member]:
    """Report and remove the binaries for another platform. No other check applies to them."""
    platforms = wheel.promises.platforms
    wanted = {("pe" if name.startswith("win") else "elf", machine_of(name)) for name in platforms}
    foreign = [member for member in wheel.members if _platform(member) not in wanted]
    for member in foreign:
        variants = [*wheel.variants(member), *wheel.variants(member, by_number=True)]
        # A wheel may ship one file for each platform, as long as one of them fits its tag.
        picked = any(
            _platform(other) != _platform(member) if "any" in platforms else other not in foreign
            for other in variants
        )
        built = f"{_SYSTEMS[member.binary.format]} on {member.binary.machine}"
        message = f"is for {built}, but the wheel's tag is {listed(platforms)}"
        member.report("packaging/platform-tag", message, _RETAG, "note" if picked else "error")
    wheel.keep([member for member in wheel.members if member not in foreign])
    return foreign


def _platform(member: Member) -> tuple[str, str | None]:
    return member.binary.format, member.binary.machine


def check(wheel: Contents) -> None:
    platforms = wheel.promises.platforms
    claims = sorted((glibc, name) for name in platforms if (glibc := manylinux.glibc_of(name)))
    musl = next((name for name in platforms if name.startswith("musllinux")), None)
    for member in wheel.members:
        is_musl = any(name.startswith("libc.musl") for name in member.binary.needed)
        is_glibc = "libc.so.6" in member.binary.needed
        if (musl and is_glibc) or (claims and is_musl):
            if all(other.binary.needed == member.binary.needed for other in wheel.variants(member)):
                libc, tag = "musl" if is_musl else "glibc", musl or claims[0][1]
                message = f"it is linked to {libc}, but the wheel's tag is {tag}"
                member.report("packaging/platform-tag", message, _RETAG)
        elif claims:
            _check_versions(wheel, member, *claims[0])


def _check_versions(wheel: Contents, member: Member, glibc: manylinux.Glibc, tag: str) -> None:
    machine = member.binary.machine
    versions = [
        version
        for library, version in member.binary.version_needs
        if manylinux.is_allowed(library)
        and not wheel.holds(library)
        and manylinux.exceeds(version, glibc, machine)
    ]
    if not versions:
        return
    prefixes = dict.fromkeys(version.partition("_")[0] for version in versions)
    newest = [gcc.newest(versions, f"{prefix}_") or versions[0] for prefix in prefixes]
    truth = manylinux.oldest_for(versions, machine) or "linux"
    member.report(
        "packaging/manylinux-tag",
        f"needs a newer system than the tag {tag} promises",
        "build in an older manylinux image, or use the tag that `auditwheel show` gives",
        evidence=(Evidence("needs", listed(newest)), Evidence("fits", f"{truth}_{machine}")),
        symbols=tuple(name for name, version, _ in member.imports if version in versions),
    )
