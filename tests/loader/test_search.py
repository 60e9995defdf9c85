"""Where a DT_NEEDED is looked for, and in which order."""

import os
import platform
import subprocess
import sys
import sysconfig

import pytest

from support import library
from support.compiler import run_compiler
from support.patching import as_32_bit, as_riscv
from support.snippets import defines, uses

slow = pytest.mark.slow


@pytest.fixture
def good(tmp_path):
    """A folder whose libx.so defines f."""
    return library(tmp_path / "good" / "libx.so", defines("f")).parent


@pytest.fixture
def bad(tmp_path):
    """A folder whose libx.so does not, so that the verdict tells which one was found."""
    return library(tmp_path / "bad" / "libx.so").parent


@pytest.fixture
def user(tmp_path, good):
    def build(name="top.so", **options):
        return library(tmp_path / name, uses("f"), needs=[good / "libx.so"], **options)

    return build


def test_rpath_then_ld_library_path_then_runpath(user, good, bad, verdicts):
    files = [user("plain.so"), user("rpath.so", rpath=good), user("runpath.so", runpath=good)]
    assert verdicts(files) == [False, True, True]
    assert verdicts(files, LD_LIBRARY_PATH=bad) == [False, True, False]
    assert verdicts(files, LD_LIBRARY_PATH=good) == [True, True, True]


def test_rpath_is_inherited_and_runpath_is_not(tmp_path, user, good, verdicts):
    needs, folders = [user("libmiddle.so")], f"$ORIGIN:{good}"
    rpath = library(tmp_path / "rpath.so", needs=needs, rpath=folders)
    runpath = library(tmp_path / "runpath.so", needs=needs, runpath=folders)
    assert verdicts([rpath, runpath]) == [True, False]


@slow
def test_a_runpath_on_the_requester_disables_every_rpath(tmp_path, user, good, loads):
    middle = user("libmiddle.so", runpath="/nowhere")
    assert not loads(library(tmp_path / "top.so", needs=[middle], rpath=f"$ORIGIN:{good}"))


@slow
def test_a_runpath_on_the_way_up_does_not(tmp_path, user, good, loads):
    middle = library(tmp_path / "libmiddle.so", needs=[user("liblow.so")], runpath="$ORIGIN")
    assert loads(library(tmp_path / "top.so", needs=[middle], rpath=f"$ORIGIN:{good}"))


@slow
def test_the_nearest_rpath_wins(tmp_path, user, good, bad, loads):
    middle = user("libmiddle.so", rpath=bad)
    assert not loads(library(tmp_path / "top.so", needs=[middle], rpath=f"$ORIGIN:{good}"))


@slow
@pytest.mark.parametrize(("tags", "expected"), [("disable", True), ("enable", False)])
def test_the_executable_s_rpath_applies_but_not_its_runpath(
    venv, user, good, verdicts, tags, expected
):
    config = sysconfig.get_config_vars()
    if not config["Py_ENABLE_SHARED"]:
        pytest.skip("needs a shared libpython, to link an interpreter of its own")
    python = venv.root / "bin" / "python-with-a-path"
    link = [f"-L{config['LIBDIR']}", f"-lpython{config['LDVERSION']}"]
    link += [f"-Wl,--{tags}-new-dtags", f"-Wl,-rpath={config['LIBDIR']}:{good}"]
    run_compiler(
        ["gcc", "-o", python, "-x", "c", "-", *link],
        "int Py_BytesMain(int, char **); int main(int n, char **v) { return Py_BytesMain(n, v); }",
    )
    files = [user(), user("runpath.so", runpath="/nowhere")]
    assert verdicts(files, python=python, PYTHONHOME=sys.base_prefix) == [expected, False]


def test_a_loaded_soname_wins_over_any_search(tmp_path, user, good, bad, loads):
    middle = user("libmiddle.so", rpath=good)
    top = library(tmp_path / "top.so", needs=[bad / "libx.so", middle], runpath=f"{bad}:$ORIGIN")
    assert not loads(top)


@slow
def test_dependencies_load_breadth_first(tmp_path, user, good, bad, loads):
    deep = library(tmp_path / "libdeep.so", needs=[bad / "libx.so"], runpath=bad)
    first = library(tmp_path / "libfirst.so", needs=[deep], runpath="$ORIGIN")
    needs = [first, user("libsecond.so", runpath=good)]
    assert loads(library(tmp_path / "top.so", needs=needs, runpath="$ORIGIN"))


@slow
def test_a_library_answers_to_its_soname_and_to_the_name_it_was_asked_by(tmp_path, verdicts):
    asked, soname = (
        library(tmp_path / "far" / "libasked.so"),
        library(tmp_path / "gone" / "libs.so"),
    )
    tops = []
    for index, needed in enumerate([asked, soname]):
        middle = library(tmp_path / f"libmiddle{index}.so", needs=[needed])
        folders = "$ORIGIN:$ORIGIN/far"
        tops.append(library(tmp_path / f"top{index}.so", needs=[asked, middle], runpath=folders))
    library(asked, soname="libs.so")
    assert verdicts(tops) == [True, True]


@slow
def test_the_opened_file_does_not_answer_to_its_file_name(tmp_path, good, verdicts):
    middle = library(tmp_path / "libmiddle.so", needs=[good / "libx.so"])
    options = {"needs": [middle], "runpath": tmp_path}
    named = library(tmp_path / "a" / "other.so", soname="libx.so", **options)
    unnamed = library(tmp_path / "b" / "libx.so", soname=None, **options)
    assert verdicts([named, unnamed]) == [True, False]


@slow
def test_spellings_of_origin(user, verdicts):
    paths = ["$ORIGIN/good", "${ORIGIN}/good", "$ORIGIN/good/../good//", "$ORIGIN/none/../good"]
    files = [user(f"top{index}.so", runpath=path) for index, path in enumerate(paths)]
    assert verdicts(files) == [True, True, True, False]


@slow
def test_origin_is_the_folder_of_the_link_not_of_its_target(tmp_path, user, loads):
    real = user("libreal.so", runpath="$ORIGIN/good")
    link = tmp_path / "elsewhere" / "libreal.so"
    link.parent.mkdir()
    link.symlink_to(real)
    assert not loads(library(tmp_path / "top.so", needs=[real], runpath="$ORIGIN/elsewhere"))
    assert not loads(link)


@slow
@pytest.mark.parametrize("token", ["$LIB", "$PLATFORM"])
def test_the_loader_s_own_tokens_are_expanded(tmp_path, user, good, verdicts, token):
    triplet = sysconfig.get_config_var("MULTIARCH")
    values = {"$LIB": ["lib", "lib64", f"lib/{triplet}"]}
    values["$PLATFORM"] = [platform.machine(), "haswell", "xeon_phi"]
    files = []
    for index, value in enumerate(values[token]):
        files.append(user(f"{index}/top.so", runpath=f"$ORIGIN/{token}"))
        library(tmp_path / str(index) / value / "libx.so", defines("f"))
    assert sum(verdicts(files)) == 1


@slow
def test_a_needed_name_with_a_slash_is_a_path(tmp_path, good, verdicts):
    absolute = library(tmp_path / "far" / "liba.so", soname=None)
    relative = library(tmp_path / "far" / "libr.so", soname="$ORIGIN/far/libr.so")
    absent = library(tmp_path / "far" / "libn.so", soname="none/libn.so")
    files = [
        library(tmp_path / f"top{index}.so", needs=[needed], runpath="$ORIGIN/far")
        for index, needed in enumerate([absolute, relative, absent])
    ]
    assert verdicts(files) == [True, True, False]


@slow
@pytest.mark.parametrize(
    ("value", "expected"), [("/nowhere:", True), ("/nowhere;.", True), ("", False)]
)
def test_an_empty_entry_is_the_working_folder(user, good, loads, monkeypatch, value, expected):
    monkeypatch.chdir(good)
    assert loads(user(), LD_LIBRARY_PATH=value) is expected


def _cut_short_for_riscv(path):
    os.truncate(as_riscv(path), 100)


@slow
@pytest.mark.parametrize("convert", [as_32_bit, as_riscv, _cut_short_for_riscv])
def test_a_candidate_for_another_machine_is_skipped(user, good, bad, verdicts, convert):
    convert(bad / "libx.so")
    files = [user(runpath=f"{bad}:{good}"), user("only.so", runpath=bad)]
    assert verdicts(files) == [True, False]


@slow
@pytest.mark.parametrize("text", ["", "INPUT(libx.so.1)\n" * 10], ids=["empty", "linker-script"])
def test_a_candidate_that_is_not_elf_ends_the_search(user, good, bad, loads, text):
    (bad / "libx.so").write_text(text)
    assert not loads(user(runpath=f"{bad}:{good}"))


@slow
def test_a_dangling_link_is_skipped_and_a_folder_is_not(tmp_path, user, good, verdicts):
    (tmp_path / "folder" / "libx.so").mkdir(parents=True)
    (tmp_path / "link").mkdir()
    (tmp_path / "link" / "libx.so").symlink_to("nowhere")
    files = [user(f"{name}.so", runpath=f"$ORIGIN/{name}:{good}") for name in ["link", "folder"]]
    assert verdicts(files) == [True, False]


@slow
def test_a_supported_glibc_hwcaps_folder_comes_first(user, bad, loads):
    loader = "/lib64/ld-linux-x86-64.so.2"
    if platform.machine() != "x86_64":
        pytest.skip("glibc defines no glibc-hwcaps levels for this architecture")
    usage = subprocess.run([loader, "--help"], capture_output=True, text=True, check=False).stdout
    if "x86-64-v2 (supported" not in usage:
        pytest.skip("needs glibc 2.33 and an x86-64-v2 processor")
    top = user(runpath=bad)
    library(bad / "glibc-hwcaps" / "x86-64-v9" / "libx.so", defines("f"))
    assert not loads(top)
    library(bad / "glibc-hwcaps" / "x86-64-v2" / "libx.so", defines("f"))
    assert loads(top)


@slow
def test_legacy_hardware_folders_are_searched_before_glibc_2_37(user, bad, loads):
    library(bad / "tls" / "libx.so", defines("f"))
    glibc = tuple(int(part) for part in platform.libc_ver()[1].split(".")[:2])
    assert loads(user(runpath=bad)) is (glibc < (2, 37))


@slow
def test_nodeflib_closes_the_system_s_folders(tmp_path, verdicts):
    plain = library(tmp_path / "plain.so", needs=["-lresolv"])
    closed = library(tmp_path / "closed.so", needs=["-lresolv"], flags=["-Wl,-z,nodefaultlib"])
    assert verdicts([plain, closed]) == [True, False]


@slow
def test_a_link_loop_ends_its_own_list_of_folders_only(user, good, bad, verdicts):
    (bad / "libx.so").unlink()
    (bad / "libx.so").symlink_to("libx.so")
    assert verdicts([user(rpath=f"{bad}:{good}")]) == [False]
    assert verdicts([user(rpath=bad)], LD_LIBRARY_PATH=good) == [True]


@slow
def test_the_loader_itself_is_never_searched_for(tmp_path, bad, loads):
    name = {"x86_64": "ld-linux-x86-64.so.2", "aarch64": "ld-linux-aarch64.so.1"}
    library(bad / name[platform.machine()])
    assert loads(library(tmp_path / "top.so", uses("__tls_get_addr")), LD_LIBRARY_PATH=bad)


@slow
def test_a_library_inherits_anew_from_each_module_above_it(tmp_path, user, good, bad, verdicts):
    # The modules have one name, so their RPATHs go by one name too.
    middle = user("libmiddle.so", rpath="/nowhere")
    modules = [
        library(tmp_path / str(number) / "top.so", needs=[middle], rpath=f"{tmp_path}:{folder}")
        for number, folder in enumerate([good, bad, good])
    ]
    assert verdicts(modules) == [True, False, True]
