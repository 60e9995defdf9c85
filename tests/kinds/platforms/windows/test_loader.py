"""Each rule of the model, against Wine's loader on the same DLLs."""

import re

import pytest

from abicheck.kinds.platforms.windows import startup
from abicheck.loader.process import MissingLibrary, MissingSymbol
from abicheck.machine.disk import Disk
from support import codes, library, mingw
from support.mingw import dll

pytestmark = mingw.needs_mingw

AARCH64 = 0xAA64
LOAD = """
import ctypes, os, sys
os.add_dll_directory(os.path.join(sys.argv[1], "added"))
first = os.path.join(sys.argv[1], "first", "dep.dll")
if os.path.exists(first):
    ctypes.CDLL(first)
try:
    top = ctypes.CDLL(os.path.join(sys.argv[1], "own", "top.dll"))
except OSError:
    print("refused")
"""
F = {"dep.dll": ["f"]}


def good(path):
    return dll(path, ["f", "#5"])


def lacking(path):
    return dll(path, ["other"])


def chained(path):
    return dll(path, ["f"], {"deep.dll": ["#5"]})


def forwarding(target):
    return lambda path: dll(path, forwards={"f": target})


def other_machine(path):
    mingw.patch(good(path), machine=AARCH64)


def text(path):
    path.write_text("<html>not found</html>\n" * 20)


def cut(path):
    path.write_bytes(good(path).read_bytes()[:300])


# What own/top.dll imports, the other files, and the outcome.
RULES = {
    "own folder": (F, {"own/dep.dll": good}, "loads"),
    "any letter case": ({"DEP.dll": ["f"]}, {"own/Dep.DLL": good}, "loads"),
    "absent": (F, {}, "no library"),
    "added folder": (F, {"added/dep.dll": good}, "loads"),
    "not PATH": (F, {"path/dep.dll": good}, "no library"),
    "not the current folder": (F, {"current/dep.dll": good}, "no library"),
    "own before added": (F, {"own/dep.dll": lacking, "added/dep.dll": good}, "no export"),
    "loaded before own": (F, {"first/dep.dll": lacking, "own/dep.dll": good}, "no export"),
    "loaded from anywhere": (F, {"first/dep.dll": good}, "loads"),
    "two levels down": (F, {"own/dep.dll": chained}, "no library"),
    "top folder serves all": (F, {"added/dep.dll": chained, "own/deep.dll": good}, "loads"),
    "circle": (F, {"own/dep.dll": lambda p: dll(p, ["f"], {"top.dll": ["run"]})}, "loads"),
    "export": (F, {"own/dep.dll": lacking}, "no export"),
    "ordinal": ({"dep.dll": ["#5"]}, {"own/dep.dll": good}, "loads"),
    "absent ordinal": ({"dep.dll": ["#50"]}, {"own/dep.dll": good}, "no export"),
    "forwarder": (F, {"own/dep.dll": forwarding("deep.f"), "own/deep.dll": good}, "loads"),
    "forwarder to an ordinal": (
        F,
        {"own/dep.dll": forwarding("deep.#5"), "own/deep.dll": good},
        "loads",
    ),
    "forwarder to nothing": (
        F,
        {"own/dep.dll": forwarding("deep.g"), "own/deep.dll": good},
        "no export",
    ),
    "API set": ({"api-ms-win-crt-heap-l1-1-0.dll": ["malloc"]}, {}, "loads"),
    "known DLL": ({"kernel32.dll": ["Sleep"]}, {"own/kernel32.dll": lacking}, "loads"),
    "System32": ({"VERSION.dll": ["VerQueryValueW"]}, {}, "loads"),
    "stable ABI": ({"python3.dll": ["PyLong_FromLong"]}, {}, "loads"),
    "newer C API": ({"python311.dll": ["PyDict_GetItemRef"]}, {}, "no export"),
    "another Python": ({"python39.dll": ["PyLong_FromLong"]}, {}, "no library"),
    "other machine": (F, {"own/dep.dll": other_machine}, "refused"),
    "ARM ends the search": (F, {"own/dep.dll": other_machine, "added/dep.dll": good}, "refused"),
    "32-bit": (F, {"own/dep.dll": mingw.dll_32}, "refused"),
    "32-bit is passed over": (F, {"own/dep.dll": mingw.dll_32, "added/dep.dll": good}, "loads"),
    "text": (F, {"own/dep.dll": text}, "refused"),
    "cut short": (F, {"own/dep.dll": cut}, "refused"),
    "ELF": (F, {"own/dep.dll": lambda p: library(p, "void f(void) {}")}, "refused"),
}


def build(root, rule):
    imports, files, expected = RULES[rule]
    for folder in ("own", "added", "path", "current"):
        (root / folder).mkdir()
    dll(root / "own/top.dll", imports=imports)
    for name, make in files.items():
        make(root / name)
    return expected


def predicted(root, python, system_root):
    runtime = mingw.machine(python, system_root, added=[root / "added"], path=[root / "path"])
    first = [str(path) for path in root.glob("first/*")]
    problems = startup.start(runtime, Disk()).resolve(str(root / "own/top.dll"), first).problems
    kinds = {MissingLibrary: "no library", MissingSymbol: "no export"}
    return kinds.get(type(problems[0]), "refused") if problems else "loads"


@pytest.mark.slow
@pytest.mark.parametrize("rule", RULES)
def test_wine_agrees(wine, tmp_path, rule):
    expected = build(tmp_path, rule)
    assert predicted(tmp_path, wine.home, wine.system32.parent) == expected

    env = {"WINEDEBUG": "-all,warn+module", "WINEPATH": wine.path(tmp_path / "path")}
    real = wine.python("-S", "-c", LOAD, tmp_path, env=env, cwd=tmp_path / "current")
    assert real.status == 0, real.stderr[-2000:]
    # Where Windows fails with error 127, Wine logs the export and puts a stub in its place.
    stubbed = re.search(r"No implementation for \S+ imported from \S+top\.dll", real.stderr)
    assert bool(stubbed) == (expected == "no export")
    assert ("refused" in real.stdout) == (expected in ("no library", "refused"))


def test_a_circle_of_forwarders_ends(tmp_path):
    build(tmp_path, "absent")
    forwarding("dep.f")(tmp_path / "own/dep.dll")
    assert predicted(tmp_path, tmp_path / "python", tmp_path / "windows") == "no export"


@pytest.mark.slow
@pytest.mark.parametrize(("folder", "works"), [("path", True), ("added", False), ("own", False)])
def test_a_delayed_load_uses_the_old_search(wine, tmp_path, folder, works):
    top = dll(tmp_path / "own/top.dll", delayed=F)
    good(tmp_path / folder / "dep.dll")
    (tmp_path / "added").mkdir(exist_ok=True)
    runtime = mingw.machine(
        wine.home, wine.system32.parent, added=[tmp_path / "added"], path=[tmp_path / "path"]
    )
    resolution = startup.start(runtime, Disk()).resolve(str(top))
    assert resolution.loads
    assert (not resolution.deferred) == works

    call = LOAD + "print('loaded', flush=True); top.run(); print('returned')"
    real = wine.python("-S", "-c", call, tmp_path, env={"WINEPATH": wine.path(tmp_path / "path")})
    assert real.stdout.split()[0] == "loaded"
    assert ("returned" in real.stdout) == works


@pytest.mark.slow
def test_on_windows_a_copy_on_path_is_named_and_the_fix_works(wine, tmp_path):
    build(tmp_path, "not PATH")
    top, env = tmp_path / "own/top.dll", {"WINEPATH": wine.path(tmp_path / "path")}
    binary = wine.scan(top, env=env).binary()
    assert codes(binary) == ["windows-dll/only-on-path"]
    call = re.search("`(.*)`", binary["findings"][0]["fix"]["summary"])[1]
    real = wine.python("-c", f"import ctypes, os, sys; {call}; ctypes.CDLL(sys.argv[1])", top)
    assert real.status == 0, real.stderr
