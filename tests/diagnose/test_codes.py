"""The table of codes, the source that uses them and docs/findings.md agree."""

import ast
import re
import runpy
from itertools import groupby
from pathlib import Path

from abicheck.findings.codes import CODES

ROOT = Path(__file__).parents[2]
TABLE = ROOT / "python/abicheck/findings/codes.py"
FAMILIES = [family for family, _ in groupby(code.partition("/")[0] for code in CODES)]


def codes_in(path):
    """Yield each string that starts with a known family, or that is given as a finding's code."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Constant):
            if re.fullmatch(f"(?:{'|'.join(FAMILIES)})/[a-z0-9-]*", str(node.value)):
                yield node.value
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Finding":
            yield from (first.value for first in node.args[:1] if isinstance(first, ast.Constant))


def test_the_source_uses_exactly_the_codes_in_the_table():
    sources = set((ROOT / "python/abicheck").rglob("*.py")) - {TABLE}
    assert {code for path in sources for code in codes_in(path)} == set(CODES)


def test_the_rows_of_a_family_stand_together():
    assert len(FAMILIES) == len(set(FAMILIES))


def test_the_page_is_up_to_date():
    tool = runpy.run_path(str(ROOT / "tools/findings_page.py"))
    assert tool["PAGE"].read_text("utf-8") == tool["page"](), "run python tools/findings_page.py"
