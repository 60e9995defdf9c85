"""A scan of a root folder gives the same report wherever that lies, and opens nothing else."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import abicheck
from abicheck.binary.model import Binary
from abicheck.machine.root import RootFiles
from support import EXT_SUFFIX, Venv, extension, library
from support.caches import TAG, entry

SCAN = Path(__file__).with_name("scan_root.py")
SITE = "/opt/env/lib/python{}.{}/site-packages".format(*sys.version_info)
CACHE = "/home/job/.cache/torch_extensions"
NEW_CXX = 'extern "C" void _ZNSt9not_there3newEv(); void f() { _ZNSt9not_there3newEv(); }'


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A machine with a Python, a torch, packages and a cache, some of whose links point outside."""
    top = tmp_path_factory.mktemp("machine")
    root, outside = top / "root", library(top / "outside/libhost.so")
    env = Venv(root / "opt/env")
    env.install_torch()
    program = root / "usr/bin/python3"
    program.parent.mkdir(parents=True)
    shutil.copy(sys.executable, program)
    needed = subprocess.run(["ldd", program, env.torch_lib / "libc10.so"], capture_output=True)
    (root / "usr/lib").mkdir()
    for path in re.findall(r"(/\S+) \(0x", needed.stdout.decode()):
        shutil.copy(path, root / "usr/lib")
    link(root / "lib64", "/usr/lib")
    inside = library(root / "opt/real/libinside.so")
    link(root / "usr/lib/libinside.so", "/opt/real/libinside.so")
    link(root / "usr/lib/libhost.so", outside)
    link(env.site / "leaves/linked", outside.parent)
    extension(env.site / f"stays/op{EXT_SUFFIX}", needs=[inside])
    extension(env.site / f"leaves/op{EXT_SUFFIX}", needs=[outside], runpath=outside.parent)
    climb = "$ORIGIN" + "/.." * 7 + "/outside"
    extension(env.site / f"climbs/op{EXT_SUFFIX}", needs=[outside], runpath=climb)
    extension(env.site / f"newer/op{EXT_SUFFIX}", NEW_CXX, cxx=True, needs=["-lstdc++"])
    for name in ("stays", "leaves", "climbs", "newer"):
        env.install(name, files={f"{name}/__init__.py": "from . import op"})
    built = entry(root / CACHE[1:], env, source="void gone(); void f() { gone(); }")
    build_file = built / "build.ninja"
    build_file.write_text(build_file.read_text().replace(str(root), ""))
    (built / "lock").touch(0o755)
    os.utime(built / "lock", (0, 0))  # The report gives its age, which must not tick on.
    return root


def scan(root, *before, **variables):
    command = [*before, sys.executable, SCAN, root]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_links_and_search_paths_stay_inside_the_root(root):
    verdicts = dict(re.findall(r"(?m)^(/\S+) (ok|broken|unused|foreign|unknown)$", scan(root)))
    modules = {
        name: f"{SITE}/{name}/op{EXT_SUFFIX}" for name in ("stays", "leaves", "climbs", "newer")
    }
    assert {name: verdicts[path] for name, path in modules.items()} == {
        "stays": "ok",
        "leaves": "broken",
        "climbs": "broken",
        "newer": "broken",
    }
    assert verdicts[f"{CACHE}/{TAG}/op/op.so"] == "broken"
    assert not [path for path in verdicts if "libhost" in path]


def test_the_report_is_the_same_wherever_the_root_lies(root, tmp_path):
    moved = shutil.copytree(root, tmp_path / "some where/else", symlinks=True)
    report = scan(root)
    assert "built by" in report  # This comes from a section that is read apart from the headers.
    assert str(root) not in report
    assert scan(moved, HOME=str(tmp_path), ABICHECK_NO_CORE="1") == report


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_nothing_of_the_hosts_is_opened_or_run(root, tmp_path):
    """strace sees `_core` and its threads too. With -y it shows where each open file really is."""
    scan(root, "strace", "-f", "-y", "-e", "trace=%file,%process", "-o", tmp_path / "trace")
    calls = (tmp_path / "trace").read_text().split("/the-scan-begins")[1].splitlines()[1:]
    assert not [call for call in calls if "execve(" in call]
    named = (
        re.findall(r'^[^"]*"(/[^"]*)', call) + re.findall(r"= \d+<(/.*)>", call) for call in calls
    )
    touched = {path for paths in named for path in paths}
    assert f"{root}/opt/real/libinside.so" in touched
    # Python goes on importing abicheck's own code, and the scan reads its own tables.
    own = map(os.path.dirname, abicheck.__path__)  # An editable install has two folders.
    code = [*sysconfig.get_paths().values(), *own, SCAN.parent]
    allowed = tuple(map(os.path.realpath, [root, *code])) + tuple(map(str, code))
    assert {path for path in touched if not path.startswith(allowed)} == set()
    # No link is left for the kernel to follow, in a path that is only looked at either.
    followed = (c for c in calls if "NOFOLLOW" not in c and not re.search(r"lstat|readlink", c))
    paths = {path for call in followed for path in re.findall(f'"({root}/[^"]*)', call)}
    assert [path for path in paths if os.path.realpath(path) != path.rstrip("/")] == []


def test_loops_and_links_to_nothing_are_told_apart(tmp_path):
    library(tmp_path / "lib/real.so")
    link(tmp_path / "lib/alias.so", "../../../lib/real.so")
    link(tmp_path / "lib/loop.so", "/lib/loop.so")
    link(tmp_path / "lib/hosts.so", sys.executable)
    files = RootFiles(str(tmp_path))
    assert isinstance(files.read("/lib/real.so"), Binary)
    assert files.read("/lib/alias.so") is files.read("lib/real.so")
    assert "loop" in files.read("/lib/loop.so").detail
    assert files.read("/lib/hosts.so").defect == "absent"
    assert (files.exists("/lib/hosts.so"), files.is_file("/lib/hosts.so")) == (True, False)
    assert (files.text("/lib/hosts.so"), files.header("/lib/hosts.so")) == ("", b"")
