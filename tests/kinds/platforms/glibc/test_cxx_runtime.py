import subprocess

import pytest

from support import dlopen_error, library
from support.snippets import defines, uses

# GCC 14 calls __cxa_call_terminate where an exception would leave a noexcept function.
NOEXCEPT = """
struct Guard { ~Guard(); };
Guard::~Guard() {}
void (*callback)();
void run() noexcept { try { Guard guard; callback(); } catch (int) {} }
"""


def test_a_version_from_a_later_gcc(tmp_path, only):
    script = "GLIBCXX_3.4.99 { *; };"
    future = library(tmp_path / "sdk/libstdc++.so.6", defines("future"), versions=script)
    path = library(tmp_path / "op.so", uses("future"), needs=[future])
    finding = only(path, "cxx-runtime/version-too-old")
    assert "GLIBCXX_3.4.99" in dlopen_error(path)
    assert "GLIBCXX_3.4.99" in finding["message"]
    assert (finding["library"], finding["symbols"]) == ("libstdc++.so.6", ["future"])
    assert finding["evidence"]["built by"][0].startswith("GCC ")
    assert "would do" not in finding["evidence"]


def test_an_unversioned_symbol_is_shown_demangled(tmp_path, only):
    path = library(tmp_path / "op.so", uses("_ZNSt6future5laterEv"), needs=["-lstdc++"])
    finding = only(path, "cxx-runtime/missing-symbol")
    assert finding["symbols"] == ["_ZNSt6future5laterEv"]
    assert finding["evidence"]["needs"] == ["std::future::later()"]


def test_linked_by_gcc(tmp_path, only):
    path = library(tmp_path / "op.so", uses("__gxx_personality_v0"))
    assert only(path, "cxx-runtime/not-linked")["symbols"] == ["__gxx_personality_v0"]


def test_an_old_copy_forced_in_is_taken_out(tmp_path, only, cures, monkeypatch):
    old = library(tmp_path / "old/libstdc++.so.6", defines("f"), versions="GLIBCXX_3.4 { *; };")
    path = library(tmp_path / "op.so", uses("__cxa_begin_catch"), needs=["-lstdc++"])
    monkeypatch.setenv("LD_LIBRARY_PATH", str(old.parent))
    finding = only(path, "cxx-runtime/version-too-old")
    assert "LD_LIBRARY_PATH" in finding["evidence"]["loads"][0]
    assert finding["fix"]["commands"] == ["unset LD_LIBRARY_PATH"]
    assert cures(finding["fix"], path)


@pytest.mark.parametrize("folder", ["new", "new gcc"])
def test_a_newer_copy_nearby_is_offered(tmp_path, only, cures, monkeypatch, folder):
    script = "GLIBCXX_3.4.99 { *; };"
    new = library(tmp_path / folder / "lib/libstdc++.so.6", defines("future"), versions=script)
    path = library(tmp_path / "op.so", uses("future"), needs=[new])
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / folder))
    finding = only(path, "cxx-runtime/version-too-old")
    assert finding["evidence"]["would do"] == [str(new)]
    assert cures(finding["fix"], path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("linker", "code"),
    [("GCC 14", "cxx-runtime/version-too-old"), ("system", "cxx-runtime/missing-symbol")],
)
def test_real_gcc_14(tmp_path, gcc14, only, cures, monkeypatch, linker, code):
    objects, path = tmp_path / "op.o", tmp_path / "op.so"
    build = [gcc14, "-fPIC", "-c", "-x", "c++", "-", "-o", objects]
    subprocess.run(build, input=NOEXCEPT, text=True, check=True)
    # conda's compiler adds an rpath to its own libstdc++, which a preload overrules as torch does.
    subprocess.run([gcc14 if linker == "GCC 14" else "g++", "-shared", objects, "-o", path])
    system = subprocess.check_output(["g++", "-print-file-name=libstdc++.so.6"], text=True)
    if linker == "GCC 14":
        monkeypatch.setenv("LD_PRELOAD", system.strip())
    if dlopen_error(path) is None:
        pytest.skip("needs a system whose libstdc++ is older than GCC 14's")
    monkeypatch.setenv("CXX", str(gcc14))
    finding = only(path, code)
    assert finding["symbols"] == ["__cxa_call_terminate"]
    assert "(GCC 14)" in finding["message"]
    assert finding["evidence"]["built by"][0].startswith("GCC 14.")
    assert finding["evidence"]["would do"][0].startswith(str(gcc14.parents[1]))
    for fix in [finding["fix"], *finding["fix"].get("alternatives", [])]:
        assert cures(fix, path), fix


def test_a_fault_that_depends_on_the_order_of_imports_says_so(torch_venv, only):
    script = "GLIBCXX_3.4.99 { *; };"
    new = library(torch_venv.root / "own/libstdc++.so.6", defines("future"), versions=script)
    path = library(torch_venv.site / "fit/_op.so", uses("future"), needs=[new], rpath=new.parent)
    torch_venv.install("fit")
    load = f"import ctypes; ctypes.CDLL({str(path)!r})"
    assert subprocess.run([torch_venv.python, "-c", load]).returncode == 0
    assert subprocess.run([torch_venv.python, "-c", f"import torch; {load}"]).returncode == 1
    finding = only(path, "cxx-runtime/version-too-old")
    assert "only if torch is imported first" in finding["message"]
    assert "before torch" in str(finding["fix"])
