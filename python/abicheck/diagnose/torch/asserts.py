"""Tells which releases' headers a binary was compiled with, from the assertions that it holds.

torch's headers are full of inline code, and each `TORCH_INTERNAL_ASSERT` in it leaves its header
and line in the binary's read-only data. Those lines move from one release to the next.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from abicheck.binary import limits
from abicheck.binary.model import Binary
from abicheck.binary.sections import section_ranges
from abicheck.knowledge.torch_index import assert_index, header_key
from abicheck.system.files import chunks
from abicheck.system.memo import memo_on_first

_ASSERTION = rb' INTERNAL ASSERT FAILED at "?([^"\0]{1,1000}\.h)"?:(\d{1,6}),'
_OVERLAP = 1100  # This is longer than any match.


@memo_on_first
def releases_of(binary: Binary) -> tuple[str, ...]:
    """Return the minor releases whose headers assert at every place that the binary names.

    The result is empty if it names none, or if its headers were no release's, as a nightly's are.
    """
    index = assert_index()
    places = {place for place in _places_in(binary.file) if header_key(place[0]) in index.headers}
    common = -1 if places else 0
    for header, line in places:
        # torch adds a line to each header as it installs it, so its source tree's lines differ.
        is_installed = re.search(r"\binclude[/\\]", header)
        common &= index.lines_of(header_key(header)).get(line, 0) if is_installed else 0
    return index.minors_in(common)


def _places_in(path: str) -> Iterator[tuple[str, int]]:
    sections = section_ranges(path)
    start, size = sections.get(".rodata") or sections.get(".rdata") or (0, 0)
    for chunk in chunks(path, start, min(size, limits.SEARCH_BYTES), _OVERLAP):
        for header, line in re.findall(_ASSERTION, chunk):
            yield header.decode("utf-8", "replace"), int(line)
