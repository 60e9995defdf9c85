import html
import io
import re
import subprocess
from dataclasses import replace

import pytest

from abicheck.findings import BinaryReport, Cache, Evidence, Finding, Fix, Owner, Report
from abicheck.report import as_markdown, as_text, tally
from abicheck.report.joint_fix import joined
from abicheck.report.outline import to_paste
from abicheck.system import shell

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
    as_text.write(report, out, verbose=verbose)
    return out.getvalue()


def in_a_notebook(report):
    return html.unescape(re.sub("<[^>]*>", "", report._repr_html_()))


FORMATS = [text, as_markdown.render, in_a_notebook]


@pytest.mark.parametrize("render", [text, as_markdown.render])
def test_one_cause_stands_once_with_its_packages(render):
    names = ["aa", "bb", "cc"]
    binaries = [binary for name in names for binary in files(name, for_numpy_1(name))]
    report = Report(None, (*binaries, *files("bb", MISSING, 1)))
    shown = render(report)
    assert shown.count("against NumPy 1") == shown.count("numpy<2") == shown.count("ensurepip") == 1
    assert "aa 1.0, bb 1.0 and cc 1.0" in shown
    assert all(f"pip install -U {name}" in shown for name in names)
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
    assert tally.of(report) == ("error", "1 of 2 packages broken")
    assert text(report).splitlines()[:2] == ["✗ aa 1.0", "  A file is gone.  [x/gone]"]
    shown = text(Report(None, tuple(files("aa", MISSING)), (gone,)))
    assert (shown.count("✗ aa"), shown.count("is gone"), shown.count("Needs libx")) == (2, 1, 1)


def test_a_part_that_fails_is_visible_and_short():
    warning = replace(MISSING, severity="warning")
    part = BinaryReport("/s/x.so", False, "unused", (warning,), package("aa"), reason="a back end")
    assert text(Report(None, (part,))).splitlines() == [
        "! aa 1.0  /s/x.so  (a back end)",
        "  Needs libx.so.  [missing-library/not-found]",
        "  Fix: install x",
        "",
        "-v shows every file, with all its evidence and every other fix.",
        "! Nothing broken in 1 package, 1 warning",
    ]


def test_a_package_that_could_not_be_judged_is_shown():
    unknown = BinaryReport("/s/x.so", None, "unknown", (), package("aa"), reason="too large")
    assert "aa 1.0  /s/x.so  (unknown: too large)" in text(Report(None, (unknown,)))


def test_the_tally_counts_each_kind():
    entry = Owner("cache-entry", "op")
    paths = ("/py310/op/op.so", "/py311/op/op.so", "/py311/op/op_v1.so")
    binaries = [BinaryReport(path, True, "ok", owner=entry) for path in paths]
    report = Report(None, (*files("aa", MISSING), *binaries, BinaryReport("/a.so", True, "ok")))
    assert text(report).endswith("\n✗ 1 package broken\n")
    assert "Packages: 1 broken\nCache entries: 2 ok\nFiles: 1 ok\n" in text(report, verbose=True)
    healthy = replace(report, binaries=report.binaries[20:])
    assert text(healthy) == "✓ Nothing broken in 2 cache entries and 1 file\n"


@pytest.mark.parametrize("render", FORMATS)
def test_one_fix_stands_once_below_all_that_it_cures(render):
    driver = Fix("upgrade the driver")
    fix = Fix("install another torch", ("pip install torch",), (driver,))
    old = Finding("driver/old", "the driver is old", fix=fix)
    no_code = Finding("gpu-arch/none", "has no code", fix=fix._replace(alternatives=()))
    idle = replace(no_code, message="would not use the GPU", severity="warning")
    part = BinaryReport("/s/x.so", True, "ok", (idle,), package("bnb"))
    shown = render(Report(None, (*files("torch", no_code), part), (old,)))
    assert shown.count("Fix:") == shown.count("pip install torch") == 1
    causes = ("driver is old", "in torch 1.0: has no code", "in bnb 1.0: would not use the GPU")
    assert all(cause in shown.partition("Fix:")[0] for cause in causes)
    assert driver.summary not in shown  # It would leave torch without code for this GPU.
    assert driver.summary in render(Report(None, (part,), (old,)))


def test_a_fix_without_commands_is_not_taken_to_cure_another_package():
    first, second = (replace(MISSING, message=name, fix=Fix("rebuild it")) for name in "xy")
    shown = text(Report(None, (*files("aa", first), *files("bb", second))))
    assert shown.count("Fix: rebuild it") == 2
    assert "scan again after each" in shown


def test_packages_whose_fixes_differ_keep_their_own():
    first, second = (replace(MISSING, fix=Fix(f"install {name}")) for name in ("x 2", "y 3"))
    blocks = text(Report(None, (*files("aa", first), *files("bb", second)))).split("\n✗")
    assert ["install x 2" in block for block in blocks] == [True, False, False]
    assert ["install y 3" in block for block in blocks] == [False, True, False]


@pytest.mark.parametrize("render", FORMATS)
def test_long_signatures_further_fixes_and_empty_caches_wait_for_verbose(render):
    long = "at::_ops::conv::call(" + "at::Tensor const&, " * 8
    evidence = (Evidence("needs", f"{long}int)"), Evidence("torch has", f"{long}long)"))
    fix = Fix("first", (), tuple(Fix(f"way {number}") for number in range(4)))
    caches = (Cache("Triton", "/t"), Cache("vLLM", "/v", False), Cache("Inductor", "/i", entries=2))
    finding = Finding("torch-abi/x", "lacks it", evidence=evidence, fix=fix)
    report = Report(None, findings=(finding,), caches=caches)
    shown, details = render(report), (long, "way 2", "way 3", "Triton", "vLLM")
    assert "torch has  at::_ops::conv::call(…), with other parameters" in shown
    assert all(words in shown for words in ("way 1", "Inductor in /i (2 entries)", "-v shows"))
    assert not any(words in shown for words in details)
    assert all(words in text(report, verbose=True) for words in details)
    assert all(words in as_markdown.render(report, verbose=True) for words in details)


@pytest.mark.parametrize("render", FORMATS)
def test_steps_that_are_pasted_together_stop_at_the_first_failure(render):
    fix = Fix("all", ("export A='b && c'", 'echo "$A" && false', "echo removed"))
    shown = render(Report(None, findings=(Finding("x/y", "z", fix=fix),)))
    pasted = shown[shown.index("export") : shown.index("removed")] + "removed"
    done = subprocess.run(["sh", "-c", pasted], capture_output=True, check=False)
    assert (done.returncode, done.stdout, pasted.count("\n")) == (1, b"b && c\n", 3)


@pytest.mark.parametrize(
    ("dialect", "steps", "last"),
    [
        ("cmd", ['set "A=b"', "find"], ["if %errorlevel% equ 0 remove"]),
        ("powershell", ["$env:A = 'b'", "find"], ["if (-not $LASTEXITCODE) { remove }"]),
        ("posix", ["import os", "%pip install x"], ["assert not _exit_code", "remove"]),
    ],
)
def test_where_there_is_no_chaining_a_step_tests_the_exit_code(dialect, steps, last):
    with shell.writing_for(dialect):
        assert to_paste([*steps, "remove"]) == [*steps, *last]


@pytest.mark.parametrize("render", FORMATS)
def test_what_a_package_lacks_waits_while_another_build_of_it_is_advised(render):
    other = Finding("torch-abi/missing-symbol", "built for torch 2.5", fix=Fix("replace aa"))
    unmet = Finding("packaging/requirement-unmet", "requires y", "warning", fix=Fix("install y"))
    binaries = (*files("aa", MISSING, 1), *files("aa", other))
    report = Report(None, binaries, (replace(unmet, owners=(package("aa"),)),))
    shown = render(report)
    assert shown.count("Fix:") == shown.count("replace aa") == 1
    assert all(f"May remain: {finding.message}" in shown for finding in (MISSING, unmet))
    assert all(words in text(report, verbose=True) for words in ("install x", "install y"))
    assert "install x" in render(replace(report, binaries=(*binaries, *files("bb", MISSING))))


def test_an_alternative_of_several_steps_is_spelt_out_once():
    back = Fix("go back to torch 2.5", ("one", "two"))
    faults = {n: replace(MISSING, fix=Fix(f"install {n}{n}", (n,), (back,))) for n in "ab"}
    report = Report(None, tuple(b for name, fault in faults.items() for b in files(name, fault)))
    assert (text(report).count("Fix:"), text(report).count(back.summary)) == (2, 1)
    assert text(report, verbose=True).count(back.summary) == 2


def test_a_long_search_is_cut_to_its_first_places():
    tried = tuple(Evidence("tried", f"/lib{number}/libx.so") for number in range(17))
    report = Report(None, tuple(files("aa", replace(MISSING, evidence=tried))))
    assert "tried  /lib2/libx.so\n    tried  14 more places\n\n" in text(report)
    assert "/lib16/libx.so" in text(report, verbose=True)


def test_commands_that_cannot_be_joined_are_all_kept_in_order():
    fixes = {name: Fix(f"rebuild {name}", (f"cd {name}", "make")) for name in ("aa", "bb")}
    assert joined(fixes) == Fix("rebuild each package", ("cd aa", "make", "cd bb", "make"))
    assert joined({"aa": Fix("install aa 2"), "bb": Fix("install bb 3")}) is None
    fixes = {name: Fix(f"install the {name} that fits") for name in ("aa", "bb")}
    assert joined(fixes) == Fix("install a release of each package that fits")


def test_a_note_on_many_packages_names_only_some():
    note = Finding("wrong-platform/not-modelled", "cannot be judged", "note")
    binaries = [files(f"p{n}", note, 1)[0]._replace(status="unknown") for n in range(30)]
    assert "p29" not in text(Report(None, tuple(binaries)))


def test_what_an_error_gives_as_evidence_is_not_said_again():
    unmet = Finding(
        "packaging/requirement-unmet", "aa requires y", "warning", owners=(package("aa"),)
    )
    evidence = (Evidence("unmet", unmet.message),)
    error = Finding("packaging/import-fails", "fails", "error", evidence, Fix("install y"))
    report = Report(None, findings=(replace(error, owners=unmet.owners), unmet))
    assert text(report).count(unmet.message) == 1
