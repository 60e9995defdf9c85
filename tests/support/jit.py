"""A user whose jobs compile through Inductor, Triton, FlashInfer or tvm-ffi."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.cli import abicheck
from support.jobs import User, succeeded

PROGRAMS = Path(__file__).parents[1] / "kinds" / "caches" / "programs"


class CompilingUser(User):
    """Every cache lies at its default place, in a home and a temporary folder under `folder`."""

    def __init__(self, python, folder, program, **env):
        (Path(folder) / "tmp").mkdir(parents=True, exist_ok=True)
        places = {"HOME": folder, "TMPDIR": Path(folder, "tmp"), "USER": "u", "LOGNAME": "u"}
        super().__init__(python, folder, **places, **env)
        self.env["TORCHINDUCTOR_CACHE_DIR"] = str(self.folder / "tmp" / "torchinductor_u")
        self.program = PROGRAMS / program

    def job(self, hook=False, **env):
        return self.run(self.program, hook=hook, **env)

    def ranks(self, number):
        """Starts the job several times at once under the hook, and returns what each gave."""
        with ThreadPoolExecutor(number) as pool:
            return list(map(succeeded, pool.map(lambda _: self.job(hook=True), range(number))))

    def check(self, *arguments, **env):
        """Runs a command of abicheck's with no path."""
        options = ["--python", self.python, "--format", "json"]
        return abicheck(*arguments, *options, env={**self.env, **env}, timeout=1200)

    def one(self, pattern):
        (found,) = (p for p in self.folder.rglob(pattern) if "abicheck" not in p.parts[-6:])
        return found


def cut(path, size, *, zeros=False):
    """Replaces the file, so that a process which has it mapped is not harmed.

    With `zeros` it keeps its length, as after a crash before its last blocks were written.
    """
    data, status = path.read_bytes()[:size], path.stat()
    path.unlink()
    path.write_bytes(data.ljust(status.st_size if zeros else 0, b"\0"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def state_of(folder):
    """Changes whenever a file under the folder is written or replaced."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {
        path: (path.stat().st_ino, path.stat().st_mtime_ns, path.stat().st_size) for path in files
    }


def errors(result):
    report = result.report
    findings = [*report["findings"], *(f for b in report["binaries"] for f in b["findings"])]
    return sorted(finding["code"] for finding in findings if finding["severity"] == "error")
