"""Markdown and JUnit, as a real renderer and a real consumer read them."""

import itertools
import sys

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt

from abicheck.findings import BinaryReport, Check, Evidence, Finding, Fix, Repair, Report, Table
from abicheck.report import as_junit, as_markdown
from abicheck.system.text import printable
from support.cli import abicheck
from support.compiler import library

HOSTILE = [
    "<script>alert(1)</script>",
    "[click](https://example.invalid) ![x](y) @someone #1 :smile:",
    "**bold** _it_ __x__ ~~gone~~ $x$ &amp; \\",
    "`a` ``` ```` `",
    "a|b \\| @c|d\\|e",
    "one\n\n# two\n```\r\n---",
    "\x1b[31m\x00\x07\u202e\uffff",
    "caf\udce9 \ud800 é",
    "]]> <![CDATA[ <!-- \" '",
    "1. item",
    "- item",
    "---",
]


def everywhere(text):
    fix = Fix(text, (text,), (Fix(text),))
    finding = Finding("glibc/x", f"X {text} x", evidence=(Evidence("needs", text),), fix=fix)
    return Report(
        None,
        (BinaryReport(f"/{text}", False, "broken", (finding,)),),
        (finding,),
        (Check(text, "skipped", text),),
        (Repair(text, "relink", "planned", text, (text,)),),
        not_checked=(text,),
        tables=(Table(text, (text, "b"), ((text, text),)),),
    )


def rendered(markdown):
    """The kinds of block, the kinds of inline markup, and each block's text."""
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    inline = [c.type for t in tokens for c in t.children or ()]
    texts = ["".join(c.content for c in t.children) if t.children else t.content for t in tokens]
    markup = [kind for kind in inline if kind not in ("text", "code_inline")]
    return [token.type for token in tokens], markup, list(filter(None, texts))


def outcomes(xml):
    return {
        case.name: [type(result).__name__ for result in case.result]
        for suite in JUnitXml.fromstring(xml.encode())
        for case in suite
    }


@pytest.mark.parametrize("text", HOSTILE, ids=ascii)
def test_hostile_names_stay_text_in_markdown(text):
    blocks, markup, texts = rendered(as_markdown.render(everywhere(text)))
    tame_blocks, tame_markup, tame = rendered(as_markdown.render(everywhere("TAME")))
    assert (blocks, markup) == (tame_blocks, tame_markup)
    for shown, expected in zip(texts, tame, strict=True):
        if expected != "Error: TAME":  # that title is only the path's last part
            assert shown == expected.replace("TAME", printable(text))


@pytest.mark.parametrize("text", HOSTILE, ids=ascii)
def test_hostile_names_stay_text_in_junit(text):
    suites = list(JUnitXml.fromstring(as_junit.render(everywhere(text)).encode()))
    assert [suite.tests for suite in suites] == [1] * 6
    (case,) = suites[0]
    assert case.name == printable(f"/{text}")
    assert case.result[0].message == printable(f"X {text} x")
    assert f"needs  {printable(text)}" in case.result[0].text
    assert f"{printable(text)} | b" in next(iter(suites[-1])).system_out


def test_junit_fails_exactly_when_the_command_does():
    def found(*severities):
        return tuple(Finding("glibc/x", "m", severity) for severity in severities)

    binaries = [
        (),
        *(
            (BinaryReport("/a", None, status, found(*severities)),)
            for status, *severities in [
                ("ok",),
                ("ok", "warning"),
                ("broken", "warning", "error"),
                ("unused", "note"),
                ("foreign", "note"),
                ("unknown", "note"),
            ]
        ),
    ]
    general = [(), found("note"), found("warning"), found("error")]
    checks = [(), (Check("c", "failed", ""),)]
    for one, two, findings, check, strict in itertools.product(
        binaries, binaries[:2], general, checks, (False, True)
    ):
        report = Report(None, one + two, findings, check)
        xml = JUnitXml.fromstring(as_junit.render(report, strict=strict).encode())
        failed = [c for suite in xml for c in suite if c.is_failure or c.is_error]
        assert bool(failed) == bool(report.exit_status(strict)), (report, strict)
        assert xml.failures + xml.errors == len(failed)


def test_what_did_not_run_never_shows_as_passed():
    checks = (Check("ran", "passed", "fine"), Check("kernel-launch", "skipped", "no driver"))
    report = Report(None, checks=checks, not_checked=("GPU code",))
    assert outcomes(as_junit.render(report)) == {
        "ran": [],
        "kernel-launch": ["Skipped"],
        "GPU code": ["Skipped"],
        "summary": [],
    }
    markdown = as_markdown.render(report)
    assert "| kernel-launch | skipped | no driver |" in markdown
    assert "### Not checked\n\n- GPU code" in markdown


def test_a_scan_writes_both_formats_in_any_locale(tmp_path):
    path = library(tmp_path / "<b>é`|\udcff.so", "void gone(void); void f(void) { gone(); }")
    scan = ("scan", tmp_path, "--python", sys.executable, "--format")
    junit, markdown = (
        abicheck(*scan, name, env={"PYTHONIOENCODING": "ascii"}) for name in ("junit", "markdown")
    )
    assert (junit.status, markdown.status) == (1, 1)
    assert outcomes(junit.stdout)[printable(str(path))] == ["Failure"]
    assert printable(str(path)) in rendered(markdown.stdout)[2]
