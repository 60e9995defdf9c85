"""The public functions that run inside a training job. They load no native code."""

from abicheck.findings import Finding, Fix, Report
from abicheck.hook.child import ask
from abicheck.hook.errors import IncompatibleError, contained, mode
from abicheck.hook.model import mistakes
from abicheck.system.errors import AbicheckError


def check_model(model: object, optimizer: object = None) -> list[Finding]:
    """Return the mistakes that get blamed on binaries: nothing to train, or a wrong vocabulary.

    No weight is read or gathered, so any one rank may call it.
    """
    if not callable(getattr(model, "parameters", None)):
        raise AbicheckError(f"check_model needs a torch.nn.Module, not {type(model).__name__}")
    found = mistakes(model, getattr(optimizer, "param_groups", None))
    return [Finding(mistake.code, mistake.message, fix=Fix(mistake.fix)) for mistake in found]


def ensure() -> Report:
    """Check and repair this interpreter's build caches now.

    Raises IncompatibleError if an extension stays broken.
    """
    if mode() == "off":
        return Report(None, not_checked=("anything: ABICHECK is off",))
    answer = {}
    with contained():
        answer = ask("ensure")
    if answer.get("broken"):
        raise IncompatibleError(answer["diagnosis"])
    report: Report = answer.get("report") or Report(
        None, not_checked=("anything: abicheck failed",)
    )
    return report
