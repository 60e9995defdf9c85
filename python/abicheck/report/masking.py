"""Takes user and host names out of a report, in such a way that its commands still work."""

from __future__ import annotations

import contextlib
import os
import re
import socket
import sys
from collections.abc import Iterable
from dataclasses import replace

from abicheck.findings import Finding, Fix, Report, rewritten
from abicheck.system import shell

if sys.platform != "win32":
    import pwd

_HOME, _USER = "\0", "\1"  # placeholders, until it is known how the variables must be quoted
_END = r"(?![\w-]|\.\w)"
_START = r"(?:(?<![\w./~\\-])|(?<=-[BIL])|(?<=://))"
_BEFORE_A_USER = r"(?<=[/\\_-])"  # /scratch/NAME, torchinductor_NAME, pytest-of-NAME
_ANY_HOME = re.compile(
    r"(/home\d*/(?!linuxbrew/)|/Users/|(?i:\b[a-z]:[\\/]+users[\\/]+))"
    r"(?:[\w.'-]+(?: [\w.'-]+){1,2}(?=\\)|[^\s/\\:;,'\"`()]+)"
)
# These names identify nobody and often occur in paths for other reasons, so they are not masked.
_COMMON = re.compile(
    r"(?i).{0,3}|root|user|admin|home|host|localhost|ubuntu|debian|linux|local|data|work|test|main"
    r"|build|cache|share|include|lib64|envs|venv|site|dist|docker|nvidia|numpy|ninja|triton"
    r"|deepspeed|abicheck|(py)?torch|(ana|mini)?conda\d?|(python|cuda|cu|gcc|py|sm)[-_\d.]*"
    r"|([abhlv]|rtx)\d+|[\d.]+|x86.64"
)
_POSIX_PIECE = r"""\$'(?:[^'\\]|\\.)*'|'[^']*'|"(?:[^"\\]|\\.)*"|[^'"$]+|."""
_WITHHELD = " (its commands name a masked folder; `abicheck scan` or `abicheck probe` prints them)"


class Mask:
    def __init__(
        self, home: str, user: str, hosts: Iterable[str], aliases: Iterable[str] = ()
    ) -> None:
        """Mask these names. `user` is what the shell's variable holds, and `aliases` are others."""
        homes = {path.rstrip("/\\") for path in (home, os.path.realpath(home))}
        homes |= {path.replace("'", "'\"'\"'") for path in homes}  # as shlex quotes it
        self._home = _any_of((path for path in homes if len(path) > 2), _START, _END)
        self._user = _any_of(_identifying([user]), _BEFORE_A_USER, _END)
        self._any_user = _any_of(_identifying([user, *aliases]), _BEFORE_A_USER, r"(?![^\W_])")
        names = {name for host in hosts for name in (host, host.partition(".")[0])}
        names -= {"", "localhost"}
        private = _identifying(names)
        # A host name that is an ordinary word is masked only where a host or a folder is expected.
        self._hosts = (
            _any_of((n for n in private if not n.isalpha()), r"(?i)(?<![a-z\d])", r"(?![a-z\d])"),
            _any_of(private, r"(?<=[/\\])", _END),
            _any_of(names, r"(?:(?<=@)|(?<=://)|(?<=\bhost[=:])|(?<=\bhostname[ =]))", _END),
            _any_of(names, r"(?<![\w./-])", r"(?=:\d{2})"),
        )

    @classmethod
    def of_this_machine(cls) -> Mask:
        user = os.environ.get("USERNAME" if os.name == "nt" else "USER", "")
        home = os.path.expanduser("~")
        # cron, containers and batch systems each leave out some of these, and sudo changes them.
        aliases = [
            os.environ.get(name, "") for name in ("LOGNAME", "USER", "USERNAME", "SUDO_USER")
        ]
        aliases.append(os.path.basename(home.rstrip("/\\")))
        if sys.platform != "win32":
            with contextlib.suppress(KeyError):  # a container's user may have no entry
                aliases.append(pwd.getpwuid(os.getuid()).pw_name)
        return cls(home, user, [socket.gethostname()], aliases)

    def report(self, report: Report) -> Report:
        binaries = (b._replace(findings=self._findings(b.findings)) for b in report.binaries)
        report = replace(report, findings=self._findings(report.findings), binaries=tuple(binaries))
        return rewritten(report, self.text)

    def text(self, text: str) -> str:
        text = _ANY_HOME.sub(r"\1USER", self._home.sub("~", text))
        text = self._any_user.sub("USER", text)
        for pattern in self._hosts:
            text = pattern.sub("HOST", text)
        return text

    def command(self, command: str) -> str | None:
        """Return the command with shell variables for the names, or None if a name would remain."""
        marked = self._user.sub(_USER, self._home.sub(_HOME, command))
        if shell.dialect() == "cmd":
            command = marked.replace(_HOME, "%USERPROFILE%").replace(_USER, "%USERNAME%")
        elif shell.dialect() == "powershell":
            command = re.sub(r"'(?:[^']|'')*'|[^\s']+", _for_powershell, marked)
            command = f"& {command}" if command.startswith('"') else command
        else:
            command = re.sub(_POSIX_PIECE, _for_posix, marked)
        return command if self.text(command) == command else None

    def _findings(self, findings: Iterable[Finding]) -> tuple[Finding, ...]:
        return tuple(
            replace(f, fix=f.fix and self._fix(f.fix), hosts=("HOST",) * len(f.hosts))
            for f in findings
        )

    def _fix(self, fix: Fix) -> Fix:
        others = tuple(map(self._fix, fix.alternatives))
        commands = tuple(filter(None, map(self.command, fix.commands)))
        if len(commands) < len(fix.commands):
            return Fix(fix.summary + _WITHHELD, (), others)
        return Fix(fix.summary, commands, others)


def _identifying(names: Iterable[str]) -> set[str]:
    return {name for name in names if not _COMMON.fullmatch(name)}


def _any_of(names: Iterable[str], before: str, after: str) -> re.Pattern[str]:
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    return re.compile(f"{before}(?:{choices}){after}")


def _for_posix(match: re.Match[str]) -> str:
    piece = match[0]
    quote = next((start for start in ("$'", "'", '"') if piece.startswith(start)), "")
    if not quote:
        piece = re.sub(f"(?<= ){_HOME}(?=/| |$)", "~", piece)
        piece = re.sub(f"^{_HOME}(?=/)", "~", piece) if match.start() == 0 else piece
    for mark, name in ((_HOME, "HOME"), (_USER, "USER")):
        variable = f"${{{name}}}" if quote == '"' else f'{quote[-1:]}"${name}"{quote}'
        piece = piece.replace(mark, variable)
    return piece[2:] if piece.startswith("''\"$") else piece


def _for_powershell(match: re.Match[str]) -> str:
    word = match[0]
    if _HOME not in word and _USER not in word:
        return word
    word = word[1:-1].replace("''", "'") if word.startswith("'") else word
    word = re.sub('[`$"\u201c-\u201e]', r"`\g<0>", word)
    return '"' + word.replace(_HOME, "${HOME}").replace(_USER, "${env:USERNAME}") + '"'
