"""The report as a Python prompt and a notebook show it: the terminal's text, plain or as HTML."""

import sys
from html import escape

from abicheck.findings import Report
from abicheck.report import as_text
from abicheck.system.text import printable

# The terminal's styles as CSS. The colours can be read on both light and dark themes.
_CSS = {
    "bold": "font-weight:bold",
    "dim": "opacity:0.7",
    "red": "color:#e5484d",
    "yellow": "color:#b8860b",
    "green": "color:#2e9b4f",
    "cyan": "color:#1295a8",
}


def text(report: Report) -> str:
    """Return the text in characters that `print` can write, whatever the output's encoding."""
    return as_text.render(report, getattr(sys.stdout, "encoding", None) or "utf-8")


def html(report: Report) -> str:
    """Return the coloured text in a <pre>, where a notebook typesets no markup and no "$...$"."""
    body = "\n".join("".join(_span(*piece) for piece in line) for line in as_text.lines_of(report))
    return f'<pre style="white-space:pre-wrap">{body}</pre>'


def _span(words: str, style: str) -> str:
    css = ";".join(_CSS[name] for name in style.split() if name in _CSS)
    escaped = escape(printable(words))
    return f'<span style="{css}">{escaped}</span>' if css else escaped
