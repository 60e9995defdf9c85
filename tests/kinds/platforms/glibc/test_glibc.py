import platform
from dataclasses import replace

import pytest

from abicheck.scanning import pipeline
from abicheck.sources.live.read import read_runtime
from support import codes, dlopen_error, library
from support.scenes import scene_with
from support.snippets import defines, uses

BIG_TLS = """
static __thread char room[65536] __attribute__((tls_model("initial-exec")));
char *get(void) { return room; }
"""


def test_version_too_old(tmp_path, only):
    script = "GLIBC_2.99 { *; };"
    libm = library(tmp_path / "sdk/libm.so.6", defines("future"), versions=script)
    path = library(tmp_path / "op.so", uses("future"), needs=[libm])
    message = only(path, "glibc/version-too-old")["message"]
    assert message == f"needs GLIBC_2.99, but this system has glibc {platform.libc_ver()[1]}"
    assert "GLIBC_2.99" in dlopen_error(path)


def test_missing_symbol(tmp_path, only):
    path = library(tmp_path / "op.so", uses("__isoc99_future"))
    assert only(path, "glibc/missing-symbol")["symbols"] == ["__isoc99_future"]


@pytest.mark.parametrize("folder", ["plain", "with space"])
@pytest.mark.parametrize(
    ("code", "source", "flags"),
    [("glibc/static-tls", BIG_TLS, []), ("glibc/no-dlopen", "", ["-Wl,-z,nodlopen"])],
    ids=["static-tls", "no-dlopen"],
)
def test_a_preload_gets_round_the_rule(tmp_path, only, cures, folder, code, source, flags):
    path = library(tmp_path / folder / "op.so", source, flags=flags)
    assert cures(only(path, code)["fix"], path)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"glibc": "2.41"}, "glibc/executable-stack"),
        ({"glibc": "2.40", "page_size": 1 << 20}, "wrong-platform/page-size"),
    ],
)
def test_rules_of_other_systems(tmp_path, venv, change, code):
    path = library(tmp_path / "op.so", flags=["-Wl,-z,execstack"])
    runtime = read_runtime(str(venv.python))
    runtime = replace(runtime, platform=runtime.platform._replace(**change), loaded=())
    (binary,) = pipeline.judge([str(path)], scene_with(runtime)).to_dict()["binaries"]
    assert codes(binary) == [code]
