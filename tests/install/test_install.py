"""Each way of installing gives a command that works away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from support.compiler import EXT_SUFFIX, extension

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
# Taken before HOME is replaced, since pip's configuration and cache live there.
ENV = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "ABICHECK_NO_CORE")}


def run(*command, cwd=None, env=None):
    return subprocess.run(
        command, cwd=cwd, env={**ENV, **(env or {})}, capture_output=True, text=True, timeout=900
    )


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree, less what git ignores, as a repository of its own."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    folder = tmp_path_factory.mktemp("clone")
    listing = succeed("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Test"]):
        succeed("git", *step, cwd=folder)
    return folder


def built(kind, clone, folder):
    succeed(sys.executable, "-m", "build", f"--{kind}", "--outdir", folder, clone)
    (artifact,) = folder.iterdir()
    return artifact


@pytest.mark.parametrize(
    ("source", "compiler"),
    [("wheel", True), ("sdist", True), ("git", True), ("sdist", False)],
    ids=["wheel", "sdist", "git", "no-compiler"],
)
def test_installs_and_scans(clone, tmp_path, source, compiler):
    what = f"git+{clone.as_uri()}" if source == "git" else built(source, clone, tmp_path / "dist")
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv" / "bin" / "python"
    env = {} if compiler else dict.fromkeys(["CC", "CXX"], str(tmp_path / "no-compiler"))
    succeed(sys.executable, "-m", "pip", "--python", python, "install", what, env=env)
    assert (run(python, "-c", "import abicheck._core", cwd=tmp_path).returncode == 0) is compiler

    if source == "wheel":
        assert "Nothing broken in 1 package" in succeed(
            python.with_name("abicheck"), "wheel", "--strict", what
        )

    good = extension(tmp_path / f"good{EXT_SUFFIX}")
    bad = extension(tmp_path / f"bad{EXT_SUFFIX}", "int gone(void); int f(void) {return gone();}")
    done = run(python.with_name("abicheck"), "scan", good, bad, "--format", "json", cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    binaries = {entry["path"]: entry for entry in json.loads(done.stdout)["binaries"]}
    verdicts = {path: (entry["loads"], entry["status"]) for path, entry in binaries.items()}
    assert verdicts == {str(good): (True, "ok"), str(bad): (False, "broken")}
    assert binaries[str(bad)]["findings"][0]["symbols"] == ["gone"]
