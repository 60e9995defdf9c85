import io
from dataclasses import replace

import pytest

from abicheck.findings import BinaryReport, Evidence, Finding, Fix, Owner, Report
from abicheck.report import as_markdown, as_text, outline
from abicheck.report.joint_fix import joined

TRIED = tuple(Evidence("tried", f"/lib{number}/libx.so") for number in range(4))
MISSING = Finding("missing-library/not-found", "needs libx.so", "error", TRIED, Fix("install x"))


def package(name):
    return Owner("distribution", name, "1.0")


def files(name, finding, number=20):
    paths = (f"/site/{name}/m{index}.so" for index in range(number))
    return [BinaryReport(path, False, "broken", (finding,), package(name)) for path in paths]


def for_numpy_1(name):
    back = Fix("go back", ("pip install 'numpy<2'",))
    fix = Fix(f"upgrade {name}", ("ensurepip", f"pip install -U {name}"), (back,))
    evidence = (Evidence("needs", f"{name}_symbol"),)
    return Finding("numpy-abi/built-for-numpy-1", "built against NumPy 1", "error", evidence, fix)


def text(report, verbose=False):
    out = io.StringIO()
    as_text.write(report, out, verbose=verbose, colour=False)
    return out.getvalue()


@pytest.mark.parametrize("render", [text, as_markdown.render])
def test_one_cause_stands_once_with_its_packages(render):
    names = ["aa", "bb", "cc"]
    binaries = [binary for name in names for binary in files(name, for_numpy_1(name))]
    report = Report(None, (*binaries, *files("bb", MISSING, 1)))
    shown = render(report)
    assert shown.count("against NumPy 1") == shown.count("numpy<2") == shown.count("ensurepip") == 1
    assert "aa 1.0, bb 1.0 and cc 1.0" in shown
    assert all(f"pip install -U {name}\n" in shown for name in names)
    assert "Needs libx.so" in shown
    assert "3 packages broken" in shown
    assert "aa_symbol" not in shown  # It is not true of the others.
    assert "aa_symbol" in render(report, verbose=True)


def test_eight_packages_with_eight_causes_stay_short():
    causes = {f"p{n}": replace(MISSING, message=f"needs lib{n}.so") for n in range(8)}
    report = Report(None, tuple(b for name, f in causes.items() for b in files(name, f)))
    shown = text(report)
    assert len(shown.splitlines()) <= 40
    assert all(f"Needs lib{number}.so" in shown for number in range(8))
    assert "-v shows" in shown
    assert "/lib3/libx.so" in text(report, verbose=True)
    assert "/lib3/libx.so" in text(Report(None, tuple(files("alone", MISSING))))


def test_a_finding_about_a_package_breaks_it():
    gone = Finding("x/gone", "a file is gone", owners=(package("aa"), package("bb")))
    healthy = [BinaryReport(f"/{n}.so", True, "ok", owner=package(n)) for n in ("aa", "bb")]
    report = Report(None, tuple(healthy), (gone,))
    assert outline.tally(report) == "1 package broken, 1 ok"
    assert text(report).splitlines()[:2] == ["✗ aa 1.0", "  A file is gone.  [x/gone]"]
    shown = text(Report(None, tuple(files("aa", MISSING)), (gone,)))
    assert (shown.count("✗"), shown.count("is gone"), shown.count("Needs libx")) == (2, 1, 1)


def test_a_part_that_fails_is_visible_and_short():
    warning = replace(MISSING, severity="warning")
    part = BinaryReport("/s/x.so", False, "unused", (warning,), package("aa"), reason="a back end")
    assert text(Report(None, (part,))).splitlines() == [
        "! aa 1.0  /s/x.so  (a back end)",
        "  Needs libx.so.  [missing-library/not-found]",
        "  Fix: install x",
        "",
        "-v shows every file, each with all its evidence.",
        "1 package with a warning",
    ]


def test_a_package_that_could_not_be_judged_is_shown():
    unknown = BinaryReport("/s/x.so", None, "unknown", (), package("aa"), reason="too large")
    assert "aa 1.0  /s/x.so  (unknown: too large)" in text(Report(None, (unknown,)))


def test_the_tally_counts_each_kind():
    entry = Owner("cache-entry", "op")
    paths = ("/py310/op/op.so", "/py311/op/op.so", "/py311/op/op_v1.so")
    binaries = [BinaryReport(path, True, "ok", owner=entry) for path in paths]
    report = Report(None, (*files("aa", MISSING), *binaries, BinaryReport("/a.so", True, "ok")))
    assert outline.tally(report) == "1 package broken, 2 cache entries ok, 1 other file ok"


def test_commands_that_cannot_be_joined_are_all_kept_in_order():
    fixes = {name: Fix(f"rebuild {name}", (f"cd {name}", "make")) for name in ("aa", "bb")}
    assert joined(fixes) == Fix("rebuild each package", ("cd aa", "make", "cd bb", "make"))
    assert joined({"aa": Fix("install aa 2"), "bb": Fix("install bb 3")}) is None
