"""Short ways to write actions in tables. They take only our own text, which may hold `${NAME}`."""

from collections.abc import Sequence
from typing import Any

from abicheck.findings.actions import Ask, Install, Run, SetVariable, Uninstall, Word


def word(text: str) -> Word:
    return Ask(text) if "$" in text else text


def _words(text: str) -> tuple[Word, ...]:
    return tuple(map(word, text.split()))


def pip(requirements: str, **options: Any) -> Install:
    """Install from an index. Dependencies come too, unless it is installed `again`."""
    options = {name: word(v) if isinstance(v, str) else v for name, v in options.items()}
    return Install(_words(requirements), **{"with_dependencies": "again" not in options, **options})


def uninstall(names: str) -> Uninstall:
    return Uninstall(tuple(names.split()))


def apt(packages: str, upgrade: bool = False) -> Install:
    return Install(_words(packages), "apt", upgrade=upgrade)


def conda(packages: str, channel: str | None = "conda-forge", **options: Any) -> Install:
    return Install(_words(packages), "conda", channel, **options)


def brew(packages: str) -> Install:
    return Install(_words(packages), "brew")


def winget(*arguments: str) -> Install:
    return Install(tuple(map(word, arguments)), "winget")


def mim(requirement: str) -> Install:
    return Install((requirement,), "mim")


def export(name: str, value: str) -> SetVariable:
    return SetVariable(name, word(value))


def unset(name: str) -> SetVariable:
    return SetVariable(name, "")


def prepend(name: str, value: str) -> SetVariable:
    return SetVariable(name, word(value), in_front=True)


def run(command: str, as_root: bool = False) -> Run:
    return Run(_words(command), as_root)


def replacing(rivals: Sequence[str], wanted: Install) -> tuple[Install | Uninstall, ...]:
    """Return the steps that put a package in the place of others that own the same files.

    It is installed first, so that nothing goes before it is known to exist. Removing the others
    then takes the shared files away, so it is installed once more.
    """
    again = wanted._replace(again=True, with_dependencies=False, restores=True)
    return (wanted, Uninstall(tuple(rivals)), again) if rivals else (wanted,)
