"""Links in the README and the docs lead somewhere, and so do the source's mentions of pages."""

import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from abicheck import __version__

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
DOCS = sorted((ROOT / "docs").glob("*.md"))


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def anchors_in(page):
    """GitHub makes an anchor of a heading's letters, digits and hyphens, in lower case."""
    tokens = tokens_of(page)
    headings = (tokens[i + 1] for i, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", h.content).lower().replace(" ", "-") for h in headings}


def links_in(page):
    """Yield the file and the anchor of each link that stays in the repository."""
    for child in (child for token in tokens_of(page) for child in token.children or ()):
        if child.type == "link_open" and not (url := urlsplit(child.attrs["href"])).scheme:
            yield (page.parent / unquote(url.path)).resolve() if url.path else page, url.fragment


def dead_links_in(page):
    return [
        f"{file.name}#{anchor}".rstrip("#")
        for file, anchor in links_in(page)
        if not file.exists() or (anchor and anchor not in anchors_in(file))
    ]


@pytest.mark.parametrize("page", [README, ROOT / "CHANGELOG.md", *DOCS], ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page):
    assert dead_links_in(page) == []


def test_dead_links_are_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# How `run` works\n[a](#how-run-works) [b](page.md#gone) [c](gone.md)")
    assert dead_links_in(page) == ["page.md#gone", "gone.md"]


def test_the_readme_leads_to_every_page():
    assert {page.resolve() for page in DOCS} <= {file for file, _ in links_in(README)}


def test_the_changelog_starts_with_this_version():
    text = (ROOT / "CHANGELOG.md").read_text("utf-8")
    assert re.findall(r"(?m)^## (\S+)", text)[0] == __version__


def test_the_source_names_only_pages_that_exist():
    sources = [*(ROOT / "python").rglob("*.py"), *(ROOT / "tools").rglob("*.py")]
    text = "\n".join(path.read_text("utf-8") for path in sources)
    assert set(re.findall(r"\bdocs/([\w-]+\.md)", text)) <= {page.name for page in DOCS}
