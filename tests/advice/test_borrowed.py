"""A fix never writes to a folder that PYTHONPATH borrows from another environment or Python."""

import os
import subprocess

import pytest

from support import EXT_SUFFIX, Venv, abicheck, extension, scan
from support.changing import install_by_hand, made_for, state_of
from support.index import build_wheel

pytestmark = pytest.mark.slow


@pytest.fixture
def wheel(tmp_path):
    files = {
        "op/__init__.py": "from . import _C",
        f"op/_C{EXT_SUFFIX}": extension(tmp_path / f"_C{EXT_SUFFIX}"),
    }
    return build_wheel(tmp_path / "wheels", "op", "1.0", files)


def for_another_python(module):
    name = "_C.cpython-37m-x86_64-linux-gnu.so"
    module.rename(module.with_name(name))
    record = next(module.parent.parent.glob("op-*/RECORD"))
    record.write_text(record.read_text().replace(module.name, name))


def emptied(module):
    module.write_bytes(b"")


@pytest.mark.parametrize("tool", ["pip", "uv"])
@pytest.mark.parametrize(
    ("spoil", "has_its_own"),
    [(for_another_python, True), (for_another_python, False), (emptied, False)],
)
def test_the_fix_works_and_leaves_the_folder_alone(tmp_path, wheel, tool, spoil, has_its_own):
    ours, theirs = made_for(tool, tmp_path / "ours"), made_for(tool, tmp_path / "theirs")
    for environment in (theirs, ours)[: 1 + has_its_own]:
        install_by_hand(environment, wheel, tool=tool)
        next(environment.site.glob("op-*/direct_url.json")).unlink()
    spoil(theirs.site / f"op/_C{EXT_SUFFIX}")
    variables = {
        "PYTHONPATH": f"{tmp_path / 'mine'}:{theirs.site}",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "UV_OFFLINE": "1",
        **dict.fromkeys(("PIP_FIND_LINKS", "UV_FIND_LINKS"), str(wheel.parent)),
    }
    binaries = scan(python=ours.python, env=variables).report["binaries"]
    (commands,) = (f["fix"]["commands"] for binary in binaries for f in binary.get("findings", ()))
    before = state_of(theirs.root)

    script = [*commands, f"{ours.python} -c 'import op'", 'echo "$PYTHONPATH"']
    done = subprocess.run(
        ["bash", "-ec", "\n".join(script)],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    assert state_of(theirs.root) == before
    assert str(tmp_path / "mine") in done.stdout.splitlines()[-1]
    assert any("install" in command for command in commands) != has_its_own


def test_a_log_of_such_a_package_gets_that_fix(tmp_path, wheel):
    ours, folder = Venv(tmp_path / "ours"), tmp_path / "packages"
    subprocess.run(
        ["uv", "pip", "install", "-q", "--python", ours.python, "--target", folder, wheel],
        check=True,
    )
    for_another_python(folder / f"op/_C{EXT_SUFFIX}")
    variables = {"PYTHONPATH": str(folder)}
    failed = subprocess.run([ours.python, "-c", "import op"], env=variables, capture_output=True)
    (tmp_path / "log").write_bytes(failed.stderr)

    told = abicheck(
        "explain", tmp_path / "log", "--python", ours.python, "--format=json", env=variables
    )

    assert told.report["findings"][0]["fix"]["commands"][0] == "unset PYTHONPATH"
