"""The internal records can change while the stored ones stay as they are."""

from typing import NamedTuple

from abicheck.sources.snapshot import convert
from abicheck.sources.snapshot import format as stored


class ChangedPreload(NamedTuple):
    file: str  # stored as `path`; `required` is gone
    always: bool
    added: int = 7


def test_an_internal_record_renames_loses_and_gains_a_field(monkeypatch):
    monkeypatch.setitem(convert._INTERNAL, stored.Preload, ChangedPreload)
    monkeypatch.setitem(convert._STORED, ChangedPreload, stored.Preload)
    monkeypatch.setitem(convert._CHANGED_FIELDS, (stored.Preload, "path"), "file")
    monkeypatch.setitem(convert._CHANGED_FIELDS, (stored.Preload, "required"), None)
    saved = stored.Torch("2.9.0", "/torch", None, preloads=(stored.Preload("/a.so", True, False),))

    torch = convert.to_internal(saved)
    assert torch.preloads[0]._asdict() == {"file": "/a.so", "always": True, "added": 7}
    written = convert.to_stored(torch).preloads[0]
    assert written._asdict() == {"path": "/a.so", "always": True, "required": True}
