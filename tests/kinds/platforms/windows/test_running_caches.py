"""torch's build cache as it is on Windows: its place, its locks, and DLLs that are in use."""

import contextlib
import os
import shutil

import pytest

from support import codes

pytestmark = pytest.mark.slow

BUILD_NINJA = """\
cxx = cl
cflags = -DTORCH_EXTENSION_NAME=_queue "-I{torch}\\include" "-IC:\\a b\\Include" /std:c++17 /MD

rule compile
  command = cl /showIncludes $cflags -c $in /Fo$out $post_cflags
  deps = msvc

rule link
  command = "C$:\\VC\\bin/link.exe" $in /nologo $ldflags /out:$out

build op.o: compile C$:\\my$ ops\\op.cpp
build _queue.pyd: link op.o
"""


class Machine:
    """A stand-in for torch 2.3.1 in a folder with a space and an accent, and one cache entry."""

    def __init__(self, wine, root):
        self.wine, self.root = wine, root
        self.torch = root / "José L" / "torch"
        self.torch.mkdir(parents=True)
        (self.torch / "__init__.py").touch()
        (self.torch / "version.py").write_text("__version__ = '2.3.1+cpu'\n")
        self.entry = root / "torch_extensions/torch_extensions/Cache/py311_cpu/_queue"
        self.entry.mkdir(parents=True)
        text = BUILD_NINJA.format(torch=wine.path(self.torch))
        (self.entry / "build.ninja").write_text(text, encoding="cp1252", newline="\r\n")
        (self.entry / "op.o").write_text("object")
        self.library = shutil.copy(wine.home / "DLLs" / "_queue.pyd", self.entry / "_queue.pyd")

    def python(self, *arguments):
        path = f"{self.wine.path(self.torch.parent)};{self.wine.checkout}"
        return self.wine.python(*arguments, env={"PYTHONPATH": path})

    def abicheck(self, *arguments):
        # Wine overrides a LOCALAPPDATA that comes from outside.
        start = (
            f"import os, runpy; os.environ['LOCALAPPDATA'] = {self.wine.path(self.root)!r}; "
            "runpy.run_module('abicheck', run_name='__main__')"
        )
        return self.python("-c", start, *arguments, "--format", "json")

    def files(self):
        return {path.name: path.read_bytes() for path in self.entry.iterdir()}

    @contextlib.contextmanager
    def running(self, code, path):
        script = f"import ctypes, os, sys; {code}; print('ready', flush=True); sys.stdin.read()"
        with self.wine.start(self.wine.executable, "-c", script, path) as child:
            assert child.stdout.readline() == "ready\n", child.stderr.read()
            yield
            child.communicate()


@pytest.fixture
def machine(wine, tmp_path):
    return Machine(wine, tmp_path)


def test_the_default_cache_is_found_and_msvc_is_asked_for(machine):
    result = machine.abicheck("scan")
    assert result.binary("_queue.pyd")["status"] == "ok"
    (finding,) = (f for f in result.report["findings"] if f["code"] == "toolchain/no-compiler")
    assert "`cl`" in finding["message"]


def test_another_torchs_entry_is_foreign(machine):
    (machine.entry / "build.ninja").write_text(BUILD_NINJA.format(torch="C:\\other env\\torch"))
    binary = machine.abicheck("scan", machine.root / "torch_extensions").binary()
    assert binary["status"] == "foreign"
    assert "C:\\other env\\torch" in binary["findings"][0]["message"]


def test_a_lock_is_freed_only_once_its_owner_is_gone(machine):
    lock = machine.entry / "lock"
    with machine.running("os.open(sys.argv[1], os.O_CREAT | os.O_EXCL)", lock):
        result = machine.abicheck("repair", machine.entry, "--break-locks")
        assert codes(result.binary()) == ["jit-cache/building"]
        assert lock.exists()
    assert codes(machine.abicheck("scan", machine.entry).binary()) == ["jit-cache/dead-lock"]
    assert machine.abicheck("repair", machine.entry).status == 0
    assert not lock.exists()


def test_a_loaded_dll_is_left_whole_then_cleared_and_restored(machine):
    os.utime(machine.library, (1e9, 1e9))  # older than torch, so stale
    before = machine.files()
    with machine.running("ctypes.CDLL(sys.argv[1])", machine.library):
        (refused,) = machine.abicheck("repair", machine.entry).report["repairs"]
    assert refused["result"] == "failed"
    assert "is loaded by a running program" in refused["detail"]
    assert machine.files() == before

    (cleared,) = machine.abicheck("repair", machine.entry).report["repairs"]
    assert (cleared["action"], cleared["result"]) == ("clear", "done")
    assert "does not rebuild on Windows" in cleared["detail"]
    assert machine.files() == {}

    assert machine.abicheck("repair", "--undo", machine.entry).status == 0
    assert machine.files() == before


def test_the_hook_clears_nothing_that_its_job_is_about_to_load(machine):
    os.utime(machine.library, (1e9, 1e9))
    before = machine.files()
    ask = (
        "import sys; from abicheck.hook.child import ask; "
        "ask('repair', path=sys.argv[1], holds_lock=True)"
    )
    result = machine.python("-c", ask, machine.library)
    assert "_queue was not repaired: abicheck does not rebuild on Windows" in result.stderr
    assert machine.files() == before
