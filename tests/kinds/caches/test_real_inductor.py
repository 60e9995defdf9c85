"""Real torch.compile on the CPU, from a damaged cache and with a compiler that is too new."""

import shutil

import pytest

from support.jit import CompilingUser, cut, errors, state_of
from support.jobs import announced, repairs, succeeded

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("inductor")]

PROGRAM = "compile_on_cpu.py"


@pytest.fixture(scope="module")
def built(cpu_python, tmp_path_factory):
    user = CompilingUser(cpu_python, tmp_path_factory.mktemp("inductor"), PROGRAM)
    return user, succeeded(user.job())


def kernels(user):
    return {p: s for p, s in state_of(user.folder / "tmp").items() if p.suffix in (".so", ".cpp")}


def test_a_healthy_cache_is_ok_and_the_hook_changes_nothing(built):
    user, first = built
    before, scanned = kernels(user), user.check("scan")
    (cache,) = (c for c in scanned.report["caches"] if c["kind"] == "Inductor")
    assert (scanned.status, cache["entries"] >= 2) == (0, True)
    assert scanned.binary(".main.so")["status"] == "ok"
    assert user.job(hook=True) == first
    assert kernels(user) == before


def test_a_library_that_is_cut_short_is_found_and_repaired(built):
    user, first = built
    library = user.one("*.main.so")
    cut(library, 9000)
    before = kernels(user)
    assert user.job().status == -7
    assert errors(user.check("scan")) == ["wrong-platform/truncated"]
    assert repairs(user.check("repair")) == [("clear", "done")]
    assert succeeded(user.job()).stdout == first.stdout
    assert {path for path, _ in before.items() ^ kernels(user).items()} == {library}


def test_the_hook_repairs_a_library_and_a_module_once_for_all_ranks(built):
    user, first = built
    cut(user.one("*.main.so"), 9000)
    cut(user.one("c*.py"), 1001)
    assert errors(user.check("scan")) == ["jit-cache/damaged", "wrong-platform/truncated"]
    ranks = user.ranks(2)
    assert [rank.stdout for rank in ranks] == [first.stdout] * 2
    assert sum(len(announced(rank)) for rank in ranks) == 2
    assert not any("could not check" in rank.stderr for rank in ranks)


def test_another_environment_passes_a_broken_library_over(built, cuda_python):
    user, _ = built
    other = CompilingUser(cuda_python, user.folder, PROGRAM)
    library = user.one("*.main.so")
    data = library.read_bytes()
    library.write_bytes(data.replace(b"libtorch_cpu.so", b"libtorch_xyz.so"))
    try:
        assert other.check("scan", library.parent).binary(".main.so")["status"] == "foreign"
        assert user.check("scan", library.parent).binary(".main.so")["status"] == "broken"
    finally:
        library.write_bytes(data)


def test_a_compiler_that_is_too_new(built, gcc14, tmp_path):
    healthy, first = built
    user = CompilingUser(healthy.python, tmp_path, PROGRAM, CXX=gcc14)
    hooked = succeeded(user.job(hook=True))
    assert (hooked.stdout, len(announced(hooked))) == (first.stdout, 1)

    assert repairs(user.check("repair", "--undo")) == [("undo", "done")]
    assert "GLIBCXX_3.4.32" in user.job().stderr
    assert errors(user.check("scan")) == ["cxx-runtime/version-too-old"]
    moved_on = user.check("scan", CXX=shutil.which("g++"))
    assert moved_on.binary(".main.so")["status"] == "foreign"

    before = kernels(user)
    assert repairs(user.check("repair", CXX="")) == [("recompile", "done")]
    assert succeeded(user.job()).stdout == first.stdout
    assert {path for path, _ in before.items() ^ kernels(user).items()} == {user.one("*.main.so")}


def test_the_workers_that_compile_tritons_kernels_are_hooked(cpu_python, tmp_path):
    code = (
        "from torch._inductor.compile_worker.subproc_pool import SubprocPool; "
        "pool = SubprocPool(1); "
        "print(pool.submit(eval, \"'abicheck.hook' in __import__('sys').modules\").result()); "
        "pool.shutdown()"
    )
    job = succeeded(CompilingUser(cpu_python, tmp_path, PROGRAM).run("-c", code, hook=True))
    assert (job.stdout, "abicheck" in job.stderr) == ("True\n", False)
