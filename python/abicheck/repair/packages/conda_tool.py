"""Runs conda, mamba or micromamba on one environment."""

import hashlib
import json
import os
import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from abicheck.diagnose.scene import Scene
from abicheck.index.installer import StepFailed
from abicheck.repair.packages import restore
from abicheck.repair.packages.conda_records import Record
from abicheck.system import process

_TOOLS = ("conda", "mamba", "micromamba")
_SECONDS = 3600
_LONGEST_REASON = 1500


def without_credentials(text: str) -> str:
    return re.sub(r"(https?://)(?:[^/\s]*@)?([^/\s]*)(?:/t/[\w-]+(?=/))?", r"\1\2", text)


def channels_of(records: dict[str, Record]) -> list[str]:
    """Return where the installed packages came from: torch's channel, then the most used."""
    urls = {name: record.channel for name, record in records.items() if record.url}
    ordered = [url for url, _ in Counter(urls.values()).most_common()]
    return sorted(ordered, key=lambda url: url != urls.get("pytorch"))


def _check(url: str) -> None:
    address, _, expected = url.partition("#")
    if address.startswith("file:") and expected:
        path = url2pathname(urlsplit(address).path)
        digest = hashlib.new("sha256" if len(expected) == 64 else "md5")
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
        if digest.hexdigest() != expected:
            raise StepFailed(f"conda could not fetch {path}: its channel lists another hash")


class Tool:
    def __init__(self, scene: Scene) -> None:
        self.prefix = scene.runtime.python.prefix
        path = os.environ.get("PATH", "")
        # A shell's hook makes each tool a function, and leaves the program's path in a variable.
        hooked = [os.environ.get(name, "") for name in ("CONDA_EXE", "MAMBA_EXE")]
        history = scene.files.text(os.path.join(self.prefix, "conda-meta", "history"), 64 << 20)
        used = re.findall(r"(?m)^# cmd: \S*?(conda|mamba|micromamba)(?:\.exe)? ", history)
        found = [process.which(name, path) for name in (*used[-1:], *_TOOLS, *filter(None, hooked))]
        program = next(filter(None, found), None)
        if program is None:
            raise StepFailed(f"{self.prefix} needs conda, mamba or micromamba, and none is on PATH")
        self.program = program
        self.name = os.path.basename(program).partition(".")[0]

    def run(self, *words: str, cache: str) -> dict[str, Any]:
        """Return the tool's answer, or raise StepFailed with its own account of the failure."""
        os.makedirs(cache, mode=0o700, exist_ok=True)
        # A symbolic link into the cache would dangle once that is cleared.
        settings = {"PKGS_DIRS": cache, "ALLOW_SOFTLINKS": "false", "ALWAYS_SOFTLINK": "false"}
        variables = {**os.environ, **{f"CONDA_{name}": value for name, value in settings.items()}}
        arguments = [self.program, *words, "--yes", "--json"]
        outcome = process.run(arguments, timeout=_SECONDS, env=variables)
        try:  # conda puts a NUL after each report of progress.
            answer = dict(json.loads(outcome.stdout.rpartition("\0")[2]))
        except (TypeError, ValueError):
            answer = {}
        if outcome.ok and answer.get("success", True):
            return answer
        log = answer.get("log_history", ())
        reasons = [row["message"] for row in log if row["level"] in ("error", "critical")]
        reason = max(reasons, key=len, default=answer.get("message")) or outcome.last_line
        reason = reason or f"it {outcome.ending}"
        shown = " ".join(without_credentials(reason).split())[:_LONGEST_REASON]
        raise StepFailed(f"{self.name} could not {words[0]}: {shown}")

    def download(self, urls: Sequence[str], channels: Sequence[str], cache: str) -> None:
        """Unpack these packages in the cache. The environment that is named is never made."""
        words = ["create", "--download-only", "-p", os.path.join(cache, "unused")]
        if self.name != "conda":
            self.run_on_files(urls, *words, cache=cache)
            return
        # Given addresses, conda ignores --download-only and installs, so it is given names.
        files = (url.partition("#")[0].rpartition("/")[2] for url in urls)
        stems = (unquote(file).removesuffix(".conda").removesuffix(".tar.bz2") for file in files)
        words += ["--no-deps", "--no-default-packages", "--override-channels"]
        words += [word for url in channels for word in ("-c", url)]
        self.run(*words, *("=".join(stem.rsplit("-", 2)) for stem in stems), cache=cache)
        for url in urls:  # conda checks what it downloads, but not what it takes from a folder.
            _check(url)

    def run_on_files(self, urls: Sequence[str], *words: str, cache: str) -> None:
        """Run it on exactly these packages, so that nothing is solved a second time."""
        with tempfile.TemporaryDirectory() as folder:  # Other users can read a command line.
            listing = os.path.join(folder, restore.CONDA_LISTING)
            with open(listing, "w", encoding="utf-8") as file:
                file.write("\n".join(["@EXPLICIT", *urls, ""]))
            self.run(*words, "--file", listing, cache=cache)
