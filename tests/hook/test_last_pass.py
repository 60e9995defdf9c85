"""The store of the packages that jobs last passed with."""

import os
import subprocess
import sys

import pytest

from abicheck.hook import last_pass
from abicheck.system import folders


def test_the_first_copy_of_each_package_counts(tmp_path):
    for name in ("a/Foo_Bar-2.0.dist-info", "b/foo.bar-1.0.dist-info", "b/old-3-py3.8.egg-info"):
        (tmp_path / name).mkdir(parents=True)
    sites = [str(tmp_path / name) for name in ("a", "gone", "b")]
    assert last_pass.installed_in(sites) == {"foo-bar": "2.0", "old": "3"}


def test_a_command_gets_its_own_pass_or_else_the_latest_of_its_environment():
    last_pass.write("/env", last_pass.name_of(["python", "a.py"]), {"lib": "1"})
    last_pass.write("/env", last_pass.name_of(["python", "b.py"]), {"lib": "2"})
    assert last_pass.read("/env", ["/env/bin/python3", "-u", "./a.py", "--lr=1"]) == {"lib": "1"}
    assert last_pass.read("/env", ["python", "c.py"]) == {"lib": "2"}
    assert last_pass.read("/other", ["python", "a.py"]) == {}


@pytest.mark.parametrize(
    "start", ["torchrun --standalone {}.py", "python -m {}", "vllm {}", "bash -x {}.sh", "{}"]
)
def test_jobs_differ_by_what_they_run_and_not_by_options(start):
    a, b = (start.format(name).split() for name in "ab")
    assert last_pass.name_of([*a, "--seed=1"]) == last_pass.name_of(a) != last_pass.name_of(b)


@pytest.mark.parametrize("content", [b"\0" * 50, b"\xff 1\n", b"a b c\n"])
def test_a_damaged_file_is_no_pass(home, content):
    last_pass.write("/env", "job", {"lib": "1"})
    for path in (home / ".cache/abicheck/passes").iterdir():
        path.write_bytes(content)
    assert last_pass.packages_of("/env", "job") == {}


def test_the_oldest_passes_make_room():
    for number in range(2 * last_pass.MOST_FILES):
        last_pass.write("/env", str(number), {"lib": "1"})
    assert len(os.listdir(folders.cache("passes"))) <= last_pass.MOST_FILES
    assert last_pass.packages_of("/env", str(number))
    assert not last_pass.packages_of("/env", "0")


def test_a_write_that_runs_out_of_room_leaves_the_old_pass():
    last_pass.write("/env", "job", {"lib": "1"})
    code = (
        "import resource; from abicheck.hook import last_pass\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (3, 3))\n"
        "last_pass.write('/env', 'job', {'lib': '2'})"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert last_pass.packages_of("/env", "job") == {"lib": "1"}
    assert len(os.listdir(folders.cache("passes"))) == 2
