"""Whether a binary's GPU code suits one GPU and driver, container by container."""

from collections.abc import Collection
from typing import NamedTuple

from abicheck.binary.fatbin import Code, GpuCode, names_of
from abicheck.knowledge import gpus
from abicheck.knowledge.architectures import Sm


class Gap(NamedTuple):
    """The containers that ought to run here, and do not."""

    lacking: int
    total: int
    names: tuple[str, ...]  # the forms that they do have
    isa: tuple[int, int] | None  # set where their PTX would do, with a newer driver
    fatal: bool


def gap(code: GpuCode, gpu: Sm | None, driver: str | None) -> Gap | None:
    """Return the containers that fail on this GPU and driver, if any that matter do.

    With no `gpu`, those are the ones that fail on every GPU. No `driver` means a new enough one.
    """

    def fits(form: Code) -> bool:
        return gpu is None or gpus.runs_on(form, gpu)

    def runs(form: Code) -> bool:
        if driver is None or form.kind != "compute":
            return fits(form)
        return fits(form) and not gpus.is_older(driver, gpus.driver_for_ptx(form.isa))

    counts = code.containers
    working = [forms for forms in counts if any(map(runs, forms))]
    lacking = [forms for forms in counts if forms not in working]
    if working:
        is_portable = any(len(_chips(forms)) > 1 for forms in working)
        lacking = [f for f in lacking if not _is_specialised(f, gpu or Sm(0), is_portable)]
    missing = sum(counts[forms] for forms in lacking)
    general = sum(counts[forms] for forms in lacking if len(_chips(forms)) > 1)
    fatal = not working or general > sum(counts[forms] for forms in working)
    # A few kernels that need a newer GPU are guarded by a check of its capability.
    if not lacking or (not fatal and gpu and all(min(_chips(f)) > gpu for f in lacking)):
        return None
    forms = [form for container in lacking for form in container]
    isa = max((form.isa for form in forms if fits(form)), default=None)
    return Gap(missing, sum(counts.values()), names_of(forms), isa, fatal)


def _chips(forms: Collection[Code]) -> set[Sm]:
    return {Sm(form.number) for form in forms}


def _is_specialised(forms: Collection[Code], gpu: Sm, beside_portable_code: bool) -> bool:
    """Return whether a container is written for particular chips, and picked only on those."""
    if all(form.suffix for form in forms):
        return True
    chips = _chips(forms)
    one_family = len({chip.family for chip in chips}) == 1
    return one_family and (beside_portable_code or min(chips) > gpu)
