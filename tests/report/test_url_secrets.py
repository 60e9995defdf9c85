"""No part of a URL that can hold a secret is printed, and a command that lacks one says so."""

import json

import pytest

import abicheck as api
from abicheck.system.text import without_secrets
from support import EXT_SUFFIX, abicheck, extension
from support.snippets import uses

ARCHIVE = {"archive_info": {"hash": "sha256=ab"}}
GIT = {"vcs_info": {"vcs": "git", "commit_id": "c0"}}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("from https://h/a.whl?private_token=X, then", "from https://h/a.whl?****, then"),
        ("'https://me:X@h/a?X#X&sha256=ab'", "'https://****@h/a?****#****&sha256=ab'"),
        ("https://me:X/'X#@h/a", "https://****@h/a"),
        ("https://h?to=a@b&key=X", "https://h?****"),
        ("https://h/t/X/channel", "https://h/t/****/channel"),
        (
            "retries exceeded with url: /a?sig=X (refused)",
            "retries exceeded with url: /a?**** (refused)",
        ),
        *(
            (same, same)
            for same in ("git+ssh://git@h/a@c0#subdirectory=b", "http://h:80/a@c0", "?f@c10@@Y")
        ),
    ],
)
def test_each_place_for_a_secret(text, shown):
    assert (without_secrets(text), without_secrets(shown)) == (shown, shown)


def install(venv, url, record):
    extension(venv.site / f"pkg/mod{EXT_SUFFIX}", uses("PyGone_Function"))
    info = venv.install("pkg", files={"pkg/__init__.py": "from . import mod"})
    (info / "direct_url.json").write_text(json.dumps({"url": url, **record}))


@pytest.mark.parametrize("form", ["text", "json", "markdown", "junit"])
def test_no_format_shows_one(venv, form):
    install(venv, "https://me:hunter2@h.invalid/p.tar.gz?a=it's hunter2#hunter2", ARCHIVE)
    result = abicheck("scan", "--python", venv.root, "--format", form, "-v")
    assert "h.invalid/p.tar.gz" in result.stdout
    assert "hunter2" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("url", "record", "said"),
    [
        ("https://h.invalid/p.tar.gz?private_token=hunter2", ARCHIVE, "put your credentials"),
        ("https://oauth2:hunter2@h.invalid/p.git", GIT, "needs your login"),
    ],
)
def test_a_command_that_lacks_one_says_so(venv, url, record, said):
    install(venv, url, record)
    for shown in (
        abicheck("scan", "--python", venv.root).stdout,
        abicheck("doctor", "--python", venv.root, "--format", "json").stdout,
        str(api.scan(python=venv.root).to_dict()),
    ):
        assert (said in shown, "hunter2" in shown) == (True, False)


@pytest.mark.parametrize("before", [["scan"], ["wheel"], ["explain"], ["scan", "--format"], []])
def test_a_mistake_does_not_repeat_one(before):
    result = abicheck(*before, "https://me:hunter2@h.invalid/a.whl?key=hunter2")
    assert (result.status, "hunter2" in result.stdout + result.stderr) == (2, False)
