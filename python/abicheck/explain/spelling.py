"""Respells a fix for the machine that a log came from.

Rules and cures write each command once, for a POSIX shell and `python -m pip`. Here it becomes
uv's, a notebook's or Windows', and names the interpreter that the log shows.
"""

from __future__ import annotations

import itertools
import re
import shlex

from abicheck.explain.facts import Facts
from abicheck.findings import Fix
from abicheck.findings.actions import reworded
from abicheck.system import shell

_PIP = ["python", "-m", "pip"]
_ASKS_PYTHON = r"(\w+)=\$\(python -c '([^']*); print\((.*)\)'\)"
_VARIABLE = r"\$\{(\w+)\}"
_IN_FRONT = r"\$\{(\w+):\+:\$\w+\}"
_OF_THE_ENVIRONMENT = r"\$\{(\w*(?:PATH|HOME|PREFIX))\}"
_NEEDS_A_SHELL = r"\$\(|\s(?:\|\|?|&&|>>?)\s|;\s(?=sudo|export)"
_WITHOUT_PIP = Fix("if uv made that environment, write `uv pip` in place of its `python -m pip`")
_TAKES_A_VALUE = ("--index-url", "--extra-index-url", "--find-links", "--no-binary", "--target")


def respelt(fix: Fix, facts: Facts, dialect: shell.Dialect) -> Fix:
    """`dialect` is the reader's own, which is used where the log does not show its system."""
    if facts.system == "win32":
        dialect = "powershell" if facts.shows(r"PS [A-Z]:\\") else "cmd"
    elif facts.system:
        dialect = "posix"
    with shell.writing_for(dialect):
        fix = (_Notebook if facts.is_on("notebook") else _Terminal)(facts).fix(fix)
    # uv gives its environments this name, and leaves pip out of them.
    may_lack_pip = re.search(r"\.venv[/\\]\S+ -m pip ", "\n".join(fix.commands))
    return fix._replace(alternatives=(*fix.alternatives, _WITHOUT_PIP)) if may_lack_pip else fix


class _Terminal:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts

    def fix(self, fix: Fix) -> Fix:
        commands = tuple(reworded(command, self.command(command)) for command in fix.commands)
        return Fix(fix.summary, commands, tuple(map(self.fix, fix.alternatives)))

    def command(self, command: str) -> str:
        if command.startswith("sudo ") and (
            self._facts.is_on("root") or self._facts.is_on("colab")
        ):
            command = command.replace("sudo ", "")
        if asked := re.fullmatch(_ASKS_PYTHON, command):
            return self._asking(*asked.groups())
        if re.search(_NEEDS_A_SHELL, command):
            return command
        if command.startswith("export ") and shell.dialect() != "posix":
            settings = itertools.starmap(_windows_export, _assignments(command))
            return (" & " if shell.dialect() == "cmd" else "; ").join(settings)
        if command.startswith("unset "):
            return shell.export(command.split()[1], "")
        if command.startswith(("python ", "abicheck ")) and "$'" not in command:
            return joined(self._with_its_python(shlex.split(command)))
        return command if shell.dialect() == "posix" else command.replace("'", '"')

    def _asking(self, name: str, imports: str, value: str) -> str:
        code = f"{imports}; print({value})"
        if shell.dialect() == "posix":
            return f"{name}=$({shell.command(self._python, '-c', code)})"
        run = f'{shell.command(self._python)} -c "{code.replace(chr(34), chr(39))}"'
        if shell.dialect() == "powershell":
            return f"${name} = {run}"
        # `call` keeps cmd from stripping the quotation marks of a path with spaces.
        return f'for /f "usebackq delims=" %v in (`call {run}`) do set "{name}=%v"'

    @property
    def _python(self) -> str:
        """A launcher often hides an environment, so that a bare `python` would be another one."""
        prefix, is_windows = self._facts.prefix, self._facts.system == "win32"
        if not prefix or not re.search(r"(?i)env|conda|forge|python", prefix):
            return r".\python_embeded\python.exe" if self._facts.is_embedded else "python"
        if not is_windows:
            return f"{prefix}/bin/python"
        is_venv = re.search(r"(?i)[\\/][\w.-]*venv[\w.-]*$", prefix) and not self._facts.is_conda
        is_whole = self._facts.is_conda or re.search(r"(?i)[\\/]python[\w.-]*$", prefix)
        if not (is_venv or is_whole) or "Roaming" in prefix:
            return "python"
        return prefix.replace("/", "\\") + (r"\Scripts" if is_venv else "") + r"\python.exe"

    def _with_its_python(self, words: list[str]) -> list[str]:
        if words[0] != "python":
            return words
        if words[:3] == _PIP and words[3] in ("install", "uninstall") and self._facts.is_on("uv"):
            named = [] if self._python == "python" else ["--python", self._python]
            return ["uv", "pip", words[3], *named, *_for_uv(words[4:])]
        return [self._python, *words[1:]]


class _Notebook(_Terminal):
    def fix(self, fix: Fix) -> Fix:
        written, summary = super().fix(fix), fix.summary
        if any(command.startswith(("export LD_", "unset LD_")) for command in fix.commands):
            summary += "; the variable has to be set before the notebook's kernel starts"
        elif "restart" not in summary and any(" install " in line for line in fix.commands):
            summary += "; then restart the notebook's kernel"
        return written._replace(summary=reworded(fix.summary, summary))

    def command(self, command: str) -> str:
        if asked := re.fullmatch(_ASKS_PYTHON, command):
            return f"{asked[2]}; {asked[1]} = {asked[3]}"
        # IPython fills in {NAME} from the notebook's variables.
        if command.startswith("python -m pip "):
            return re.sub(_VARIABLE, r"{\1}", "%pip" + joined(shlex.split(command))[13:])
        if command.startswith("export ") and not re.search(r"^export LD_|\$\(|:-", command):
            settings = (f"os.environ[{n!r}] = {_in_python(v)}" for n, v in _assignments(command))
            return "; ".join(["import os", *settings])
        written = super().command(command)
        is_for_a_terminal = command.startswith(("export ", "unset "))
        return written if is_for_a_terminal else "!" + re.sub(_VARIABLE, r"{\1}", written)


def joined(words: list[str]) -> str:
    """Quote a command's words for the shell, leaving each `${NAME}` for the shell to fill in."""
    form = {"cmd": r"%\1%"}.get(shell.dialect(), r"${\1}")
    quoted = (
        f'"{re.sub(_VARIABLE, form, word)}"'
        if re.fullmatch(rf"(?:{_VARIABLE}|[\w./:+=<>*,\[\]-])+", word) and "$" in word
        else shell.quote(word)
        for word in words[1:]
    )
    return " ".join([shell.command(words[0]), *quoted])


def _assignments(command: str) -> list[tuple[str, str]]:
    """Split an `export` into names and values, with each variable in a value as `${NAME}`."""
    braced = re.sub(r"\$(\w+)", r"${\1}", re.sub(_IN_FRONT, r":${\1}", command))
    return [(word.partition("=")[0], word.partition("=")[2]) for word in shlex.split(braced)[1:]]


def _in_python(value: str) -> str:
    if "$" not in value:
        return repr(value)
    value = re.sub(_OF_THE_ENVIRONMENT, r'{os.getenv("\1", "")}', value)
    return "f" + repr(re.sub(_VARIABLE, r"{\1}", value))


def _windows_export(name: str, value: str) -> str:
    if "$" not in value:
        return shell.export(name, value)
    value = value.replace("/", "\\").replace(":$", ";$")
    if shell.dialect() == "cmd":
        return 'set "{}={}"'.format(name, re.sub(_VARIABLE, r"%\1%", value))
    return '$env:{} = "{}"'.format(name, re.sub(_OF_THE_ENVIRONMENT, r"${env:\1}", value))


def _for_uv(arguments: list[str]) -> list[str]:
    """uv's own `--upgrade` would also upgrade every dependency, torch among them."""
    words = [word for word in arguments if word not in ("-y", "--upgrade", "-U")]
    if {"--upgrade", "-U"} & set(arguments):
        for previous, word in zip(["", *arguments], arguments, strict=False):
            name = re.match(r"[A-Za-z][\w.-]*(?=$|[<>=\[])", word)
            if name and previous not in _TAKES_A_VALUE:
                words += ["--upgrade-package", name[0]]
    # pip takes the best match from any index, and uv only when asked.
    is_mixed = "--extra-index-url" in words
    return words + (["--index-strategy", "unsafe-best-match"] if is_mixed else [])
