"""For each kind of damage, the scan says what real Triton then does, and both cures work."""

import os
import shutil
import subprocess
import sys

import pytest

from support.jit import CompilingUser, cut, errors, state_of
from support.jobs import announced, succeeded

pytestmark = pytest.mark.slow

OTHER_RELEASES = ["3.1.0", "3.2.0", "3.3.1", "3.4.0", "3.6.0", "3.7.1", "3.9.0"]
DAMAGE = {
    "empty metadata": ("k.json", 0),
    "cut metadata": ("k.json", 100),
    "empty group": ("__grp__k.json", 0),
    "gone metadata": ("k.json", None),
    "gone binary": ("k.cubin", None),
    "gone assembly": ("k.ptx", None),
    "cut assembly": ("k.ptx", 100),
    "cut binary": ("k.cubin", 2000),
    "binary that ends in zeros": ("k.cubin", 2000),
    "launcher that ends in zeros": ("__triton_launcher*.so", 4096),
    "empty launcher": ("__triton_launcher*.so", 0),
    "launcher cut in its headers": ("__triton_launcher*.so", 100),
    "cut launcher": ("__triton_launcher*.so", 3000),
}


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(None, id="torch's", marks=pytest.mark.xdist_group("triton")),
        *(pytest.param(release, marks=pytest.mark.exhaustive) for release in OTHER_RELEASES),
    ],
)
def built(request, tmp_path_factory):
    """A user with a healthy cache, a copy of that cache, and what the job prints."""
    folder = tmp_path_factory.mktemp("triton")
    if request.param is None:
        python = request.getfixturevalue("cuda_python")
    else:
        python = tmp_path_factory.mktemp("venv") / "bin" / "python"
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        pins = [f"triton=={request.param}", "setuptools"]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *pins], check=True)
    user = CompilingUser(python, folder, "triton_kernel.py")
    result = succeeded(user.job()).stdout
    copy = shutil.copytree(folder / ".triton", tmp_path_factory.mktemp("copy") / "cache")
    yield user, copy, result
    if request.param:
        shutil.rmtree(python.parents[1])


def damaged(built, how=None):
    user, copy, result = built
    shutil.rmtree(user.folder / ".triton")
    shutil.copytree(copy, user.folder / ".triton")
    if how:
        pattern, size = DAMAGE[how]
        path = user.one(pattern)
        path.unlink() if size is None else cut(path, size, zeros="zeros" in how)
    return user, result


@pytest.mark.parametrize("how", DAMAGE)
def test_the_verdict_is_what_triton_does_and_the_repair_cures(built, how):
    user, result = damaged(built, how)
    cache = user.folder / ".triton" / "cache"
    scanned = user.check("scan", cache)
    job = user.job()
    assert (scanned.status == 1) == ((job.status, job.stdout) != (0, result)), job.stderr
    if scanned.status:
        assert user.check("repair", cache).status == 0
        assert succeeded(user.job()).stdout == result


@pytest.mark.parametrize("how", ["empty metadata", "cut launcher"])
def test_it_is_found_with_no_path_and_only_that_entry_is_touched(built, how):
    user, _ = damaged(built, how)
    entry, cache = user.one(DAMAGE[how][0]).parent, user.folder / ".triton"
    before = state_of(cache)
    assert len(errors(user.check("scan"))) == 1
    assert state_of(cache) == before
    assert user.check("repair").status == 0
    assert {path.parent for path, _ in before.items() ^ state_of(cache).items()} == {entry}
    assert user.check("repair", "--undo").status == 0
    assert len(errors(user.check("scan", cache))) == 1


@pytest.mark.parametrize(
    "how", ["empty metadata", "cut binary", "cut launcher", "launcher that ends in zeros"]
)
def test_the_hook_repairs_once_for_all_ranks(built, how):
    user, result = damaged(built, how)
    ranks = user.ranks(3)
    assert [rank.stdout for rank in ranks] == [result] * 3
    assert sum(len(announced(rank)) for rank in ranks) == 1
    assert not any("could not check" in rank.stderr for rank in ranks)


@pytest.mark.parametrize("how", [None, "cut assembly", "gone metadata"])
def test_the_hook_leaves_a_job_that_works_as_it_is(built, how):
    user, _ = damaged(built, how)
    plain = succeeded(user.job())
    before = state_of(damaged(built, how)[0].folder / ".triton")
    assert user.job(hook=True) == plain
    assert how or state_of(user.folder / ".triton") == before


def test_in_check_mode_the_job_dies_as_it_would_and_is_told_why(built):
    user, _ = damaged(built, "cut launcher")
    before = state_of(user.folder / ".triton")
    hooked = user.job(hook=True, ABICHECK="check")
    assert hooked.status == user.job().status == -7
    assert "the job died of SIGBUS. This is broken" in hooked.stderr
    assert os.path.basename(user.one("__triton_launcher*.so")) in hooked.stderr
    assert state_of(user.folder / ".triton") == before


def test_the_first_rank_is_warned_where_machines_share_the_cache(built, tmp_path):
    """No test can mount a network file system, so the checker is told that this is one."""
    user, result = damaged(built)
    (tmp_path / "checker").write_text(
        f"#!{sys.executable}\nimport sys; sys.path[:] = sys.argv[5:]\n"
        "from abicheck.machine import cluster\n"
        "cluster.file_system_of = lambda p: 'nfs' * ('.triton' in p)\n"
        "from abicheck.api.hook_service import main; main()\n"
    )
    (tmp_path / "checker").chmod(0o755)
    checker = "\0".join([str(tmp_path / "checker"), *filter(os.path.isabs, sys.path)])
    start = (
        f"import os, runpy; os.environ['PYTHON_ABICHECK_CHECKER'] = '{checker.encode().hex()}'; "
        f"runpy.run_path({str(user.program)!r}, run_name='__main__')"
    )
    for rank, machines, warnings in [("0", 2, 1), ("1", 2, 0), ("0", 1, 0)]:
        ranks = {"RANK": rank, "LOCAL_WORLD_SIZE": "8", "WORLD_SIZE": str(8 * machines)}
        job = succeeded(user.run("-c", start, hook=True, **ranks))
        assert (job.stdout, job.stderr.count("export TRITON_CACHE_DIR=")) == (result, warnings), (
            job.stderr
        )
