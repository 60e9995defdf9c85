"""A scratch environment that sees the user's packages, and holds what a build needs besides.

An installer's isolated build would compile against another torch, and a build without isolation
would need its tools installed for good. This is the way between them.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from abicheck.diagnose.building import tools
from abicheck.diagnose.scene import Scene
from abicheck.index.installer import StepFailed
from abicheck.machine.disk import Disk
from abicheck.packages.distribution import Site, canonical
from abicheck.packages.requirement import Requirement
from abicheck.system import process
from abicheck.system.resources import compile_jobs
from abicheck.system.text import printable

_BUILT_AGAINST = ("torch", "numpy")  # The installed ones are used, whatever the project asks for.
_DESTINATIONS = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON", "UV_SYSTEM_PYTHON")
_LONGEST_STEP = 12 * 3600  # Seconds. flash-attn takes hours on a few cores.
_MOST_LINES = 6


class BuildEnvironment:
    def __init__(self, scene: Scene, scratch: str, variables: Mapping[str, str]) -> None:
        self._scene, self._root = scene, Path(scratch, "environment")
        runtime = scene.runtime
        programs = self._root / ("Scripts" if scene.runtime.uses_msvc else "bin")
        self.python = str(programs / os.path.basename(runtime.python.executable))
        own = os.path.dirname(runtime.python.executable)
        merged = {
            **os.environ,
            **dict.fromkeys(_DESTINATIONS, ""),
            **variables,
            "PATH": os.pathsep.join([str(programs), own, tools.build_path(runtime)]),
            "MAX_JOBS": str(compile_jobs()),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        self._variables = {name: value for name, value in merged.items() if value}
        self.run([runtime.python.executable, "-I", "-m", "venv", "--without-pip", str(self._root)])
        self._site = next(self._root.glob("**/site-packages"))
        lines = (f"import site; site.addsitedir({path!a})\n" for path in runtime.python.path)
        (self._site / "users_packages.pth").write_text("".join(lines), "ascii")

    def run(
        self,
        cmd: Sequence[str],
        cwd: str | None = None,
        extra_environ: Mapping[str, str] | None = None,
    ) -> None:
        """Run one step of the build. The arguments are named as the `build` library passes them."""
        variables = {**self._variables, **(extra_environ or {})}
        outcome = process.run(cmd, timeout=_LONGEST_STEP, env=variables, cwd=cwd)
        if not outcome.ok:
            raise StepFailed(f"it {outcome.ending}{_telling(outcome.stdout + outcome.stderr)}")

    def lacking(self, requirements: Iterable[str]) -> list[str]:
        """Return those that neither the user's packages nor the ones added here meet."""
        everything = [*self._scene.installed.distributions[::-1]]
        everything += Site(str(self._site), Disk()).distributions
        versions = {found.name: found.version for found in everything}
        found = []
        for line in sorted(requirements):
            wanted = Requirement(line)
            name = canonical(wanted.parsed.name)
            is_met = name in versions and (name in _BUILT_AGAINST or wanted.admits(versions[name]))
            found += [line] if wanted.applies(self._scene.runtime.markers()) and not is_met else []
        return found

    def install(self, requirements: Sequence[str]) -> None:
        """Add these here. Nothing that they depend on may bring another torch or NumPy."""
        runtime, rules = self._scene.runtime, self._root / "rules.txt"
        kept = [d for d in map(self._scene.installed.distribution, _BUILT_AGAINST) if d]
        if uv := not runtime.python.has_pip and process.which("uv", self._variables["PATH"]):
            # uv does not see the user's packages from here, so it is told to leave these out.
            rules.write_text("".join(f"{d.name}; sys_platform == 'none'\n" for d in kept), "utf-8")
            installer = [uv, "pip", "install", "--python", self.python, "--overrides", rules.name]
        else:
            if not (runtime.python.has_pip or (self._site / "pip").exists()):
                self.run([self.python, "-m", "ensurepip"])
            rules.write_text("".join(f"{d.name}=={d.version}\n" for d in kept), "utf-8")
            installer = [self.python, "-m", "pip", "install", "--no-user", "-c", rules.name]
            installer += ["--prefix", str(self._root)]
        self.run([*installer, *requirements], cwd=str(self._root))


def _telling(output: str) -> str:
    """Return the lines that say what went wrong, indented under the message."""
    lines = [line.strip() for line in output.splitlines() if line.strip() and len(line) < 500]
    by_compiler = [x for x in lines if re.search(r": (fatal )?error\b|undefined reference", x)]
    by_python = [x for x in lines if re.match(r"(\w*Error|ERROR|error)\b", x)]
    shown = list(dict.fromkeys(by_compiler or by_python))[:_MOST_LINES] or lines[-_MOST_LINES:]
    without_logins = (re.sub(r"(?<=://)[^/\s]*@", "", line) for line in shown)
    return ":" * bool(shown) + "".join(f"\n    {printable(line)}" for line in without_logins)
