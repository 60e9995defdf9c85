"""`_core` remembers where it found each symbol. No answer may depend on what was asked before."""

import itertools
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from abicheck.binary.lookup import unresolved
from abicheck.binary.native import Inspector
from abicheck.binary.read import read_binary
from binary.specimens import build, everything, read_in_python

SOURCES = {
    "f": "int f(void) { return 0; }",
    "fg": "int f(void) { return 0; } int g(void) { return 0; }",
    "h_needs_g": "int g(void); int h(void) { return g(); }",
    "needs_fh": "int f(void), h(void); int use(void) { return f() + h(); }",
}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("binding")
    return {name: str(build(folder / name, text, "-nostdlib")) for name, text in SOURCES.items()}


def expected(scope):
    defined = {"f": {"f", "fg"}, "g": {"fg"}, "h": {"h_needs_g"}}
    imports = {"h_needs_g": "g", "needs_fh": "fh"}
    left = {user: {s for s in imports[user] if not defined[s] & set(scope)} for user in imports}
    return {user: names for user, names in left.items() if names}


def found(binaries, scope):
    left = unresolved(list(binaries.values()), [binaries[name] for name in scope])
    return {os.path.basename(b.path): {symbol.name for symbol in left[b]} for b in left}


def every_scope():
    scopes = [s for size in range(5) for s in itertools.permutations(SOURCES, size)] * 3
    random.Random(1).shuffle(scopes)
    return scopes


def test_each_scope_gets_its_own_answer(read, paths):
    binaries = {name: read(path) for name, path in paths.items()}
    for scope in every_scope():
        assert found(binaries, scope) == expected(scope)


def test_threads_may_bind_at_the_same_time(read_in_core, paths):
    binaries, scopes = {name: read_in_core(path) for name, path in paths.items()}, every_scope()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda scope: found(binaries, scope), scopes))
    assert answers == list(map(expected, scopes))


def test_reading_ahead_changes_no_answer_and_leaves_nothing_open(read_in_core, paths, tmp_path):
    (tmp_path / "text").write_text("text")
    os.mkfifo(tmp_path / "fifo")
    odd = [*(str(tmp_path / name) for name in ("text", "fifo", "absent", "")), "a\0b", "\ud800"]
    descriptors, inspector = sorted(os.listdir("/proc/self/fd")), Inspector()
    inspector.read_ahead([*odd, *paths.values()] * 2)
    inspector.work_ahead(4)
    for path in (*paths.values(), *odd):
        ahead = everything(lambda path, inspector=inspector: read_binary(path, inspector), path)
        assert ahead == everything(read_in_python, path)
    del inspector
    assert sorted(os.listdir("/proc/self/fd")) == descriptors
