"""Saving what the user has edited or added among the files that a change replaces."""

import os
from collections.abc import Iterator, Sequence

from abicheck.binary.walk import is_binary_name
from abicheck.findings import Finding
from abicheck.packages.distribution import canonical
from abicheck.repair.packages import restore
from abicheck.repair.packages.footprint import Footprint
from abicheck.repair.packages.model import Change
from abicheck.system import folders
from abicheck.system.text import listed


def save(journal: str, changes: Sequence[Change], footprint: Footprint) -> list[Finding]:
    """Copy each file that is not as an installer left it to where nothing prunes it, and say so."""
    prefix, paths = os.path.dirname(journal), sorted(_edited(footprint))
    # A second attempt at the same files finds its copies made.
    key = folders.key("\n".join(f"{path} {footprint.digests[path]}" for path in paths))
    saved = os.path.join(journal, restore.SAVED, key)
    reinstalled = {canonical(change.name) for change in changes if change.old == change.new}
    findings = []
    for path in paths:
        copy = restore.saved_as(saved, prefix, path)
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        restore.copy(path, copy)
    # A binary that a reinstall replaces is most likely the very damage that it is there to mend.
    damaged = [p for p in paths if is_binary_name(p) and footprint.owners[p] in reinstalled]
    for group in filter(None, ([path for path in paths if path not in damaged], damaged)):
        verb, copies = ("was", "A copy is") if len(group) == 1 else ("were", "Copies are")
        where = restore.saved_as(saved, prefix, group[0]) if len(group) == 1 else saved
        message = (
            f"{listed(os.path.relpath(p, prefix) if p.startswith(prefix) else p for p in group)} "
            f"{verb} changed or added after installation, and {verb} replaced. {copies} kept "
            f"for good in {saved}"
        )
        finding = Finding("packaging/file-changed", message, "warning", path=where)
        findings.append(finding.as_note() if group is damaged else finding)
    for link in sorted(footprint.links):
        message = (
            f"{link} was a link to {os.path.realpath(link)}, which is left as it is. The link is "
            "replaced, and `--undo` puts it back"
        )
        findings.append(Finding("packaging/file-changed", message, "warning", path=link))
    return findings


def _edited(footprint: Footprint) -> Iterator[str]:
    """Yield the files that no installer vouches for.

    Any package that lists a file may do so, since one that overwrote it is no edit. Where a list
    has no hashes, a file counts as edited if it is newer than the list.
    """
    suspects = {path for path in footprint.owners if not path.endswith(".pyc")} - footprint.links
    for metadata, files in footprint.listings.items():
        mark = restore.mark_of(metadata)
        for path, recorded in zip(restore.resolved(files), files.values(), strict=True):
            if path in suspects and _is_as_listed(path, footprint.digests[path], recorded, mark):
                suspects.remove(path)
        suspects.difference_update(restore.resolved([mark]))
    history = os.path.join(restore.CONDA_META, "history")
    return (path for path in suspects if not path.endswith(history))


def _is_as_listed(path: str, digest: str, recorded: str, mark: str) -> bool:
    if not recorded:
        return os.lstat(path).st_mtime_ns <= os.stat(mark).st_mtime_ns
    if os.path.islink(path):  # Installers make links too, and list the hash of what is behind.
        return not os.path.isfile(path) or restore.digest(os.path.realpath(path)) == recorded
    return digest == recorded
