"""Respells a fix for the machine that a log came from.

Rules and cures write each command once, for a POSIX shell and `python -m pip`. Here it becomes
uv's, a notebook's or Windows', and names the interpreter that the log shows. A command that has no
meaning on that system is left out, and the fix then stands by its words alone.
"""

from __future__ import annotations

import re
import shlex

from abicheck.findings import Fix
from abicheck.findings.actions import reworded
from abicheck.logs import variables
from abicheck.logs.facts import Facts
from abicheck.system import shell

_PIP = ["python", "-m", "pip"]
_ASKS_PYTHON = r"(\w+)=\$\(python -c '([^']*); print\((.*)\)'\)"
_VARIABLE = r"\$\{(\w+)\}"
_IN_FRONT = r"\$\{(\w+):\+:\$\w+\}"
_NEEDS_A_SHELL = r"\$\(|\$\{\w+:-|\s(?:\|\|?|&&|>>?)\s|;\s"
_ONLY_ON_LINUX = r"^sudo |^patchelf |^(?:export|unset) LD_"
_NOT_ON_WINDOWS = rf"{_ONLY_ON_LINUX}|\$\(|\$\{{\w+:-|/usr/|/opt/|^(?:mv|mkdir|ulimit|df|cat|brew) "
_ON_WINDOWS = {
    r"\$\{CUDA_HOME:-/usr/local/cuda\}": "${CUDA_PATH}",
    r'/tmp/([\w]+)-\$USER[^"]*': r"${TEMP}/\1",
    r"\$HOME\b|\$\{HOME\}": "${USERPROFILE}",
}
_WITHOUT_PIP = Fix("if uv made that environment, write `uv pip` in place of its `python -m pip`")
_TAKES_A_VALUE = ("--index-url", "--find-links", "--no-binary", "--target")


def respelt(fix: Fix, facts: Facts, dialect: shell.Dialect) -> Fix:
    """`dialect` is the reader's own, which is used where the log does not show its system."""
    if facts.system == "win32":
        dialect = "powershell" if facts.shows(r"PS [A-Z]:\\") else "cmd"
    elif facts.system:
        dialect = "posix"
    best, *others = (_one_way(way, facts, dialect) for way in (fix, *fix.alternatives))
    # uv gives its environments this name, and leaves pip out of them.
    if re.search(r"\.venv[/\\]\S+ -m pip ", "\n".join(best.commands)):
        others.append(_WITHOUT_PIP)
    return best._replace(alternatives=tuple(others))


def _one_way(fix: Fix, facts: Facts, dialect: shell.Dialect) -> Fix:
    summary, lines = fix.summary, list(fix.commands)
    if dialect != "posix":
        for posix, windows in _ON_WINDOWS.items():
            lines = [re.sub(posix, windows, line) for line in lines]
    foreign = _NOT_ON_WINDOWS if dialect != "posix" else _ONLY_ON_LINUX
    if (dialect != "posix" or facts.system == "darwin") and _any_is(foreign, lines):
        if facts.system:
            return Fix(summary)
        dialect, lines = "posix", list(fix.commands)  # The log may well be from Linux.
    speller = _Terminal(facts)
    if facts.is_on("notebook"):
        # A running process cannot change what its loader was started with.
        if _any_is(r"^(?:export|unset) (?:DY)?LD_|^export .*\$(?:\(|\{\w+:-)|^case ", lines):
            summary += "; do this in the terminal that then starts the notebook's kernel"
        else:
            speller = _Notebook(facts)
            is_pending = "restart" not in summary and _any_is(" install ", lines)
            summary += "; then restart the notebook's kernel" if is_pending else ""
    with shell.writing_for(dialect):
        written = map(reworded, fix.commands, map(speller.command, lines))
        return Fix(reworded(fix.summary, summary), tuple(written))


def _any_is(pattern: str, lines: list[str]) -> bool:
    return any(re.search(pattern, line) for line in lines if not re.fullmatch(_ASKS_PYTHON, line))


class _Terminal:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts

    def command(self, command: str) -> str:
        facts = self._facts
        if command.startswith("sudo ") and (facts.is_on("root") or facts.is_on("colab")):
            command = command.replace("sudo ", "")
        if asked := re.fullmatch(_ASKS_PYTHON, command):
            return self._asking(*asked.groups())
        if command.startswith("export ") and shell.dialect() != "posix":
            settings = (_windows_export(name, value) for name, value in _assignments(command))
            return (" & " if shell.dialect() == "cmd" else "; ").join(settings)
        if command.startswith("unset "):
            return shell.export(command.split()[1], "")
        is_plain = command.startswith("python -c") or not re.search(_NEEDS_A_SHELL, command)
        if is_plain and command.startswith(("python ", "abicheck ")) and "$'" not in command:
            return joined(self._with_its_python(shlex.split(command)))
        return command if shell.dialect() == "posix" else _expanded(command.replace("'", '"'))

    def _asking(self, name: str, imports: str, value: str) -> str:
        code = f"{imports}; print({value})"
        if shell.dialect() == "posix":
            return f"{name}=$({shell.command(self._python, '-c', code)})"
        run = '{} -c "{}"'.format(shell.command(self._python), code.replace('"', "'"))
        if shell.dialect() == "powershell":
            return f"${name} = {run}"
        # `call` keeps cmd from stripping the quotation marks of a path with spaces.
        return f'for /f "usebackq delims=" %v in (`call {run}`) do set "{name}=%v"'

    @property
    def _python(self) -> str:
        """A launcher often hides an environment, so that a bare `python` would be another one."""
        facts, prefix = self._facts, self._facts.prefix
        if facts.interpreter:
            return facts.interpreter
        if not prefix or not re.search(r"(?i)env|conda|forge|python", prefix):
            return r".\python_embeded\python.exe" if facts.is_embedded else "python"
        if facts.system != "win32":
            return f"{prefix}/bin/python"
        is_venv = re.search(r"(?i)[\\/][\w.-]*venv[\w.-]*$", prefix) and not facts.is_conda
        is_whole = facts.is_conda or re.search(r"(?i)[\\/]python[\w.-]*$", prefix)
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
    """Our variables become the notebook's own, which IPython fills in where it sees `{NAME}`."""

    def command(self, command: str) -> str:
        if asked := re.fullmatch(_ASKS_PYTHON, command):
            return f"{asked[2]}; {asked[1]} = {asked[3]}"
        if command.startswith("export "):
            settings = (f"os.environ[{n!r}] = {_in_python(v)}" for n, v in _assignments(command))
            return "; ".join(["import os", *settings])
        if command.startswith("unset "):
            return f"import os; os.environ.pop({command.split()[1]!r}, None)"
        command = re.sub(
            _VARIABLE, lambda v: v[0][1:] if variables.is_ours(v[1]) else v[0], command
        )
        if command.startswith("python -m pip "):
            return "%pip " + joined(shlex.split(command)[3:])
        return "!" + super().command(command)


def joined(words: list[str]) -> str:
    """Quote a command's words for the shell, leaving each `${NAME}` for the shell to fill in."""
    quoted = (
        f'"{_expanded(word)}"'
        if re.fullmatch(r"(?:\$?\{\w+\}|[\w./:+=<>*,\[\]-])+", word) and "{" in word
        else shell.quote(word)
        for word in words[1:]
    )
    return " ".join([shell.command(words[0]), *quoted])


def _expanded(text: str) -> str:
    """Write each `${NAME}` as this shell does."""
    if shell.dialect() == "cmd":
        return re.sub(_VARIABLE, r"%\1%", text)
    if shell.dialect() == "posix":
        return text
    return re.sub(
        _VARIABLE, lambda v: v[0] if variables.is_ours(v[1]) else f"${{env:{v[1]}}}", text
    )


def _assignments(command: str) -> list[tuple[str, str]]:
    """Split an `export` into names and values, with each variable in a value as `${NAME}`."""
    braced = re.sub(r"\$(\w+)", r"${\1}", re.sub(_IN_FRONT, r":${\1}", command))
    return [(word.partition("=")[0], word.partition("=")[2]) for word in shlex.split(braced)[1:]]


def _in_python(value: str) -> str:
    if "$" not in value:
        return repr(value)
    filled = re.sub(
        _VARIABLE,
        lambda v: v[0][1:] if variables.is_ours(v[1]) else f'{{os.getenv("{v[1]}", "")}}',
        value,
    )
    # An empty entry in a search path would mean the current folder.
    return f"f{filled!r}" + ('.strip(":")' if ":$" in value else "")


def _windows_export(name: str, value: str) -> str:
    if "$" not in value:
        return shell.export(name, value)
    value = _expanded(value.replace("/", "\\").replace(":$", ";$"))
    return f'set "{name}={value}"' if shell.dialect() == "cmd" else f'$env:{name} = "{value}"'


def _for_uv(arguments: list[str]) -> list[str]:
    """uv's own `--upgrade` would also upgrade every dependency, torch among them."""
    words = [word for word in arguments if word not in ("-y", "--upgrade", "-U")]
    if {"--upgrade", "-U"} & set(arguments):
        for previous, word in zip(["", *arguments], arguments, strict=False):
            name = re.match(r"[A-Za-z][\w.-]*(?=$|[<>=\[])", word)
            if name and previous not in _TAKES_A_VALUE:
                words += ["--upgrade-package", name[0]]
    return words
