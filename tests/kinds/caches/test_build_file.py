import random
import shlex

import pytest

from abicheck.kinds.caches.shared import build_file
from abicheck.machine.disk import Disk
from abicheck.system.errors import AbicheckError
from support import scan
from support.caches import entry


@pytest.mark.parametrize("posix", [True, False])
def test_words_are_split_as_shlex_splits_them(posix):
    split = build_file._posix_words if posix else build_file._windows_words
    rng = random.Random(0)
    for _ in range(5000):
        text = "".join(rng.choices("ab  \t\n\f'\"\\$#", k=rng.randrange(12)))
        try:
            expected = shlex.split(text, posix=posix)
        except ValueError:
            expected = None
        assert split(text) == expected, text


@pytest.mark.parametrize("last", ["", "x" * 1000])
def test_variables_that_multiply_are_refused(last):
    build = build_file.parse(f"a = {'$b' * 2000}\nb = {'$c' * 2000}\nc = {last}\n")
    assert build.expand("$b") == last * 2000
    with pytest.raises(AbicheckError, match="expands to over 64 MiB"):
        build.expand("$a")


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["-DX={}", "'-DX={}'", "-I/lib/python{}/torch/include"])
def test_a_huge_flag_is_read_whole(env, cache, shape):
    flag = shape.format("x" * 2_000_000)
    folder = entry(cache, env)
    path = folder / "build.ninja"
    path.write_text(path.read_text().replace("-fPIC", flag))
    assert flag.strip("'") in build_file.read_build_file(str(folder), Disk()).words("cflags")
    assert scan(folder, python=env.python).binary()["status"] == "ok"
