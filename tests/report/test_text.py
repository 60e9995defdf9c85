import io
import os
import re
import subprocess
from dataclasses import replace

import pytest

from abicheck.findings import (
    BinaryReport,
    Evidence,
    Finding,
    Fix,
    Owner,
    Repair,
    Report,
    RuntimeSummary,
)
from abicheck.report import as_text
from abicheck.system import shell

RUNTIME = RuntimeSummary("/env/bin/python", "3.11.7", "2.13.0")
FIX = Fix("rebuild it", ("make op",), (Fix("preload it", ("export A=b",)),))
FINDING = Finding("glibc/version-too-old", "needs more", "error", (Evidence("needs", "f()"),), FIX)


def broken(path, finding=FINDING, **fields):
    return BinaryReport(path, False, "broken", (finding,), **fields)


def text(*binaries, encoding="utf-8", verbose=False, **fields):
    out = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    as_text.write(Report(RUNTIME, binaries, **fields), out, verbose=verbose)
    out.seek(0)
    return out.read()


def test_verdict_cause_evidence_fix():
    assert text(broken("/a/op.so"), BinaryReport("/a/fine.so", True, "ok")).splitlines() == [
        "✗ op.so  /a/op.so",
        "  Needs more.  [glibc/version-too-old]",
        "",
        "    needs  f()",
        "",
        "  Fix: rebuild it",
        "    make op",
        "  Or: preload it",
        "    export A=b",
        "",
        "Python 3.11.7, torch 2.13.0  (/env/bin/python)",
        "✗ 1 of 2 files broken",
    ]


def test_files_that_fail_alike_share_a_section():
    owner = Owner("distribution", "flash", "2.0")
    binaries = [broken(f"/a/{number}.so", owner=owner) for number in range(9)]
    assert text(*binaries).count("Fix:") == 1
    assert "/a/0.so and 8 more" in text(*binaries)
    assert "/a/8.so" in text(*binaries, verbose=True)


def test_unrelated_files_keep_their_own_evidence():
    other = Finding(FINDING.code, FINDING.message, "error", (Evidence("needs", "g()"),), FIX)
    shown = text(broken("/a/one.so"), broken("/a/two.so", other))
    assert "f()" in shown
    assert "g()" in shown


def test_unused_files_show_only_when_verbose():
    unused = BinaryReport("/a/op.so", False, "unused", (FINDING.as_note(),), reason="a plug-in")
    assert "op.so" not in text(unused)
    assert "(unused: a plug-in)" in text(unused, verbose=True)


def test_errors_come_before_warnings():
    warning = Finding("jit-cache/half-built", "was interrupted", "warning")
    shown = text(broken("/a/op.so"), findings=(warning,))
    assert shown.index("Needs more") < shown.index("Was interrupted")


def test_colour_changes_no_text(monkeypatch):
    long = Finding("glibc/static-tls", "x", fix=Fix("run", ("word " * 60 + "end",)))
    binary = broken("/a/[red]:smile:\x1b[2J.so", long)
    plain = text(binary)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert text(binary) != plain
    assert re.sub(r"\x1b\[[\d;]*m", "", text(binary)) == plain


def test_a_command_can_be_pasted_from_an_ascii_terminal():
    names = ["/home/josé/a→b", "/it's é", os.fsdecode(b"/\xff")]
    fix = Fix("run", (shell.command("printf", "%s:", *names),))
    shown = text(broken("/a/op.so", Finding("glibc/static-tls", "x", fix=fix)), encoding="ascii")
    (command,) = (line for line in shown.splitlines() if "printf" in line)
    assert os.fsdecode(subprocess.check_output(["bash", "-c", command])).split(":")[:-1] == names


def test_each_cause_in_a_package_stands_beside_its_own_fix():
    owner = Owner("distribution", "flash", "2.0")
    worded = replace(FINDING, message="needs yet more")
    other = Finding("missing-library/not-found", "needs libsox.so", fix=Fix("install sox"))
    files = {"a.so": FINDING, "b.so": worded, "c.so": other}
    binaries = [broken(f"/p/{name}", finding, owner=owner) for name, finding in files.items()]
    shown = text(*binaries)
    first, second = shown.split("✗ flash")[1:]
    assert (first.count("Fix:"), first.count("make op"), second.count("Fix:")) == (1, 1, 1)
    assert "likewise  b.so: needs yet more" in first
    assert all(words in second for words in ("/p/c.so", "Needs libsox.so", "install sox"))
    assert text(*binaries, verbose=True).count("✗ flash") == 3


def test_what_was_not_judged_is_not_called_sound():
    unknown, fine = BinaryReport("/a.so", None, "unknown"), BinaryReport("/b.so", True, "ok")
    assert text(unknown, fine).endswith("! Nothing broken in 1 file, 1 file not judged\n")
    assert text(unknown._replace(status="foreign")).endswith("\n! 1 file not judged\n")


def test_a_foreign_entry_is_not_passed_over_in_silence():
    binaries = BinaryReport("/c/op/op.so", None, "foreign"), BinaryReport("/a.so", True, "ok")
    assert "Not checked: 1 cached build of another Python" in text(*binaries)


@pytest.mark.parametrize(
    ("fields", "summary"),
    [
        ({"findings": (replace(FINDING, line=3),)}, "✗ 1 cause found"),
        ({"repairs": (Repair("/c/op", "undo", "done", ""),)}, "✓ 1 repair undone"),
        ({"not_checked": ("anything: no binaries were found",)}, "· No binaries were found"),
    ],
)
def test_the_summary_says_what_happened(fields, summary):
    shown = text(**fields)
    assert shown.splitlines()[-1] == summary
    assert "Not checked" not in shown
