"""Why one real import failed: which known fault explains it, or else what the log rules say."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from abicheck.advice.setup import MachineSetup
from abicheck.binary.walk import is_binary_name
from abicheck.diagnose import damaged, displaced, requirements
from abicheck.diagnose.scene import Scene
from abicheck.findings import Evidence, Finding, Fix
from abicheck.findings.actions import Run, one_way
from abicheck.knowledge.import_errors import NATIVE_FAILURE
from abicheck.logs.command import cause_of
from abicheck.packages import modules
from abicheck.packages.damage import Damage, Harm
from abicheck.packages.distribution import Distribution
from abicheck.scanning.real_import import ImportOutcome
from abicheck.system.paths import is_within

IMPORT_FAILS = "packaging/import-fails"
_FILE_MISSING, OVERWRITTEN = "packaging/file-missing", "packaging/file-overwritten"
_OF_DAMAGE = (_FILE_MISSING, OVERWRITTEN, "packaging/file-changed")
_LONGEST_QUOTE = 400
# How Python says that a module lacks a name. The group is that module's top-level package.
_LACKS_A_NAME = r"(?:No module named|cannot import name '\w+' from|AttributeError: module) '(\w+)"


class Installation:
    """Which package holds each file, and whether its files are as they were installed."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._harm: dict[Distribution, Harm | None] = {}

    def holders_of(self, path: str | None) -> list[Distribution]:
        """Return the packages that list a file, or else the one whose folder it lies in."""
        if path is None:
            return []
        if path in self._holders:
            return self._holders[path]
        installed, sites = self.scene.installed, self.scene.runtime.python.path
        is_installed = any(is_within(path, site) for site in sites)
        found = installed.package_of(path).distribution if is_installed else None
        return [found] if found and found is installed.distribution(found.name) else []

    def harm_to(self, found: Distribution) -> Harm | None:
        if found not in self._harm:
            self._harm[found] = self._records.by_hashes(found)
        return self._harm[found]

    @cached_property
    def _holders(self) -> dict[str, list[Distribution]]:
        holders: dict[str, list[Distribution]] = {}
        for found in self.scene.installed.distributions:
            for path in (*found.binaries, *found.sources()):
                holders.setdefault(path, []).append(found)
        return holders

    @cached_property
    def _records(self) -> Damage:
        return Damage(self.scene.installed, self.scene.runtime.python, self.scene.files)


class FailedImport:
    def __init__(
        self, package: Distribution, outcome: ImportOutcome, installation: Installation
    ) -> None:
        self.package, self.outcome = package, outcome
        self._installation, self._scene = installation, installation.scene

    @cached_property
    def culprit(self) -> Distribution:
        """The package whose binary was refused, or whose module was being imported."""
        places = (self.outcome.file, self.outcome.raised_in)
        holders = next(filter(None, map(self._installation.holders_of, places)), [self.package])
        return self.package if self.package in holders else holders[0]

    @cached_property
    def _involved(self) -> list[Distribution]:
        """The packages that the failure passed through, this one first."""
        passed = (d for path in self.outcome.frames for d in self._installation.holders_of(path))
        return list(dict.fromkeys([self.package, self.culprit, *passed]))

    def names(self, finding: Finding) -> bool:
        """Return whether the error quotes the library, symbol or file of a finding."""
        names = [*filter(None, [finding.library]), *finding.symbols]
        is_quoted = any(name in text for name in names for text in self.outcome.errors)
        return is_quoted or (finding.path is not None and finding.path == self.outcome.file)

    def is_explained_by(self, finding: Finding) -> bool:
        """Return whether a finding about the installation gives the reason for this failure."""
        owners, name = [owner.name for owner in finding.owners], self.package.name
        if finding.code == OVERWRITTEN:
            return self.culprit.name in owners
        if finding.code in (displaced.TORCH_GONE, displaced.PIP_OVER_CONDA):
            is_for_conda = finding.code == displaced.TORCH_GONE or self.package.installer == "conda"
            return name in owners[:-1] or (is_for_conda and self._is_about(owners[-1]))
        if owners[:1] != [name]:
            return False
        if finding.code == requirements.UNMET:
            return self._is_about(owners[1])
        if finding.code == _FILE_MISSING:  # A package has its own words for a file that is gone.
            lacks_another = self._said.startswith("ModuleNotFoundError")
            return self.outcome.is_native or (self.culprit is self.package and not lacks_another)
        return self.names(finding)

    def as_its_cause(self, finding: Finding) -> Finding:
        """Return a finding as an error, with the failure that it brings about."""
        if finding.severity == "error":
            return finding
        effect = Evidence("so", f"`import {self.outcome.module}` {self.outcome.ending}")
        evidence = (effect, *self._quoted(), *finding.evidence)
        return replace(finding, severity="error", evidence=evidence)

    def damage(self, known: Iterable[Finding]) -> Iterator[Finding]:
        """Check the packages involved against their hashes, unless their damage is known already.

        A source that was changed counts as the cause only if the failure touches it, since people
        also edit installed packages on purpose.
        """
        told = {f.owners[0].name for f in known if f.code in _OF_DAMAGE and f.owners}
        for found in self._involved:
            if found.name not in told and (harm := self._installation.harm_to(found)):
                is_cause = any(map(self._touches, (*harm.missing, *harm.changed)))
                finding = damaged.finding(harm, self._scene, fails=False)
                yield self.as_its_cause(finding) if is_cause else finding

    def finding(self) -> Finding:
        """Report the failure itself, with what the log rules know of it."""
        other = None if self.culprit is self.package else self.culprit
        inside = f", inside {other.name} {other.version}" if other else ""
        evidence, cause = [*self._quoted()], cause_of(self.outcome.log, MachineSetup(self._scene))
        if not (cause and cause.fix and cause.fix.commands):
            is_wrong = cause and cause.family == "not-abi" and self.outcome.is_native
            cause = self._other_release() or (None if is_wrong else cause)
        evidence += [Evidence("means", f"{cause.message} [{cause.code}]")] if cause else []
        unmet = requirements.unmet_of([self.package], self._scene)
        evidence += (Evidence("unmet", str(each)) for each in unmet)
        causes = [*map(requirements.finding, unmet[:1]), *filter(None, [cause])]
        advice = [way for each in causes for way in each.advice]
        advice += one_way("follow what the error says; this shows all of it", self._to_repeat())
        return Finding(
            IMPORT_FAILS,
            f"{self._what_happens}{inside}",
            evidence=tuple(evidence),
            advice=tuple(advice),
            owners=tuple(each.as_owner for each in (self.package, other) if each),
        )

    def _other_release(self) -> Finding | None:
        """Explain a name that one installed package looks for in another, and does not find."""
        lacking = re.search(_LACKS_A_NAME, self.outcome.errors[-1] if self.outcome.errors else "")
        top = lacking[1] if lacking else None
        holders = (d for d in self._scene.installed.distributions if top in d.top_level())
        other, user = next(holders, None), self.culprit
        if other is None or other is user:
            return None
        return Finding(
            "packaging/release-mismatch",
            f"{user.name} {user.version} uses what {other.name} {other.version} does not have",
            advice=one_way(f"install releases of {user.name} and {other.name} that go together"),
        )

    def follows_from_its_culprit(self) -> Finding:
        other = self.culprit
        return Finding(
            IMPORT_FAILS,
            f"{self._what_happens}. That follows from {other.name} {other.version}, "
            "which it imports and which fails",
            evidence=self._quoted(),
            fix=Fix(f"cure {other.name} first"),
            owners=(self.package.as_owner, other.as_owner),
        )

    def not_confirmed(self) -> Finding:
        why = "That does not show whether it works"
        if self.outcome.result == "fails":
            why = "It needs a GPU or its driver, which this scan only assumes"
        return Finding(
            "packaging/not-confirmed",
            f"{self._what_happens}. {why}, so the scan's verdict stands",
            "warning",
            evidence=self._quoted(),
            advice=one_way("try the import yourself", self._to_repeat()),
            owners=(self.package.as_owner,),
        )

    @property
    def _said(self) -> str:
        return "\n".join(self.outcome.errors)

    @property
    def _is_about_a_name(self) -> bool:
        return self._said.startswith(("AttributeError", "ImportError", "ModuleNotFoundError"))

    @property
    def _what_happens(self) -> str:
        package, outcome = self.package, self.outcome
        return f"`import {outcome.module}` ({package.name} {package.version}) {outcome.ending}"

    def _is_about(self, name: str) -> bool:
        """Return whether the failure passed through this package, or its error names it."""
        found = self._scene.installed.distribution(name)
        words = {name, name.replace("-", "_"), *(found.top_level() if found else ())}
        is_named = any(re.search(rf"(?i)\b{re.escape(word)}\b", self._said) for word in words)
        return is_named or found in self._involved

    def _touches(self, path: str) -> bool:
        if is_binary_name(path) or (path.endswith(".py") and "null bytes" in self._said):
            return True
        if not path.endswith(".py"):  # A parser's error seldom names the file that it was given.
            is_gone = not self._scene.files.exists(path)
            return os.path.basename(path) in self._said or not (is_gone or self._is_about_a_name)
        name = re.escape(modules.module_name(path))
        return path in self.outcome.log or re.search(rf"\b{name}\b", self._said) is not None

    def _to_repeat(self) -> Run:
        return Run(("python", "-X", "faulthandler", "-c", f"import {self.outcome.module}"))

    def _quoted(self) -> tuple[Evidence, ...]:
        """Quote the error that the user would see, and the native one behind it if that differs."""
        errors = self.outcome.errors
        native = [text for text in errors if NATIVE_FAILURE.search(text)]
        texts = [*errors[:1]]
        texts += (t for t in native[-1:] if t[:_LONGEST_QUOTE] not in texts[0][:_LONGEST_QUOTE])
        lines = (" ".join(text.split()) for text in texts)
        return tuple(
            Evidence(label, line if len(line) <= _LONGEST_QUOTE else line[:_LONGEST_QUOTE] + "...")
            for label, line in zip(("error", "cause"), lines, strict=False)
        )
