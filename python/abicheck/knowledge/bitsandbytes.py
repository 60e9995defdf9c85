"""How each bitsandbytes release picks its library, and what its wheels hold.

Source: the Python, the file lists and the fat binaries of its x86-64 wheels on PyPI.
"""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from abicheck.system.text import numbers

REPOSITORY = "https://github.com/bitsandbytes-foundation/bitsandbytes"
FIRST_FOR_WINDOWS = FIRST_WITH_CMAKE = (0, 43)
OLDEST_WITH_CUBLASLT = 75
CUDART_NAMES = ("libcudart.so", "libcudart.so.11.0", "libcudart.so.12.0")
# Without a GPU, their setup unpacks five values into four names.
NEED_A_GPU_TO_IMPORT = ((0, 40, 1),)
# Healthy wheels lack up to 7 of the names that their Python mentions.
MOST_UNEXPORTED = 12
# bitsandbytes treats a library that exports this name as a GPU build.
GPU_MARK = "get_context"


class Rule(NamedTuple):
    """How the releases from `since` on choose their library."""

    since: tuple[int, ...]
    variable: str | None  # the environment variable that overrides the CUDA version
    # What the variable's value replaces: the name's last three characters, its last digits, or
    # the version. The first two spoil a _nocublaslt name.
    replaces: Literal["tail", "digits", "version"]
    has_nocublaslt: bool
    # What happens if the chosen file is absent: the import raises, the CPU library is loaded, each
    # call raises, or the nearest build of the same CUDA major is tried before each call raises.
    if_absent: Literal["import-fails", "cpu", "calls-fail", "nearest"]
    # With a ROCm torch: it has no rule; it ignores the CUDA variable; it refuses to run while
    # that is set; or it reads BNB_ROCM_VERSION.
    rocm: Literal["none", "ignores", "refuses", "own-variable"]
    asks_torch: bool = True  # if False, the CUDA version comes from a libcudart that it finds


_BNB = "BNB_CUDA_VERSION"
_RULES = (
    Rule((0, 39), None, "tail", True, "import-fails", "none", asks_torch=False),
    Rule((0, 40, 1), "CUDA_VERSION", "tail", True, "import-fails", "none"),
    Rule((0, 40, 1, 1), _BNB, "tail", True, "import-fails", "none"),
    Rule((0, 43), _BNB, "digits", True, "import-fails", "none"),
    Rule((0, 43, 1), _BNB, "digits", True, "cpu", "none"),
    Rule((0, 44), _BNB, "version", True, "cpu", "none"),
    Rule((0, 45), _BNB, "version", False, "cpu", "none"),
    Rule((0, 46), _BNB, "version", False, "calls-fail", "ignores"),
    Rule((0, 47), _BNB, "version", False, "calls-fail", "refuses"),
    Rule((0, 50), _BNB, "version", False, "nearest", "own-variable"),
)
NEWEST_READ = (0, 51)


class Release(NamedTuple):
    version: str
    python: tuple[int, ...]  # the oldest Python that it accepts, and likewise for torch
    torch: tuple[int, ...]
    cuda: Mapping[str, tuple[int, ...]]  # the GPUs that each CUDA variant is for; none has PTX
    rocm: Mapping[str, tuple[str, ...]] = {}  # by sys.platform


def _builds(variants: str, *chips: int) -> dict[str, tuple[int, ...]]:
    return dict.fromkeys(variants.split(), chips)


_HOPPER, _BLACKWELL = (75, 80, 86, 89, 90), (75, 80, 86, 89, 90, 100, 120)
_UP_TO_126 = "118 120 121 122 123 124 125 126"
_CUDA_OF_048 = _builds(_UP_TO_126, 60, 70, *_HOPPER) | _builds("128 129", 70, *_BLACKWELL)
_CUDA_OF_048 |= _builds("130", *_BLACKWELL)
_ROCM_OF_049 = {"linux": ("62", "63", "64", "70", "71", "72")}
_ROCM_FROM_050 = {"linux": ("64", "70", "71", "72", "714", "715"), "win32": ("72", "714", "715")}
# Newest first: the last release for each Python, torch, CUDA or GPU that a later one drops.
RELEASES = (
    Release(
        "0.51.0", (3, 10), (2, 6),
        _builds("118 124 126", 60, 70, *_HOPPER) | _builds("128", 70, *_BLACKWELL)
        | _builds("130 132 134 135", *_BLACKWELL),
        _ROCM_FROM_050,
    ),
    Release(
        "0.50.2", (3, 10), (2, 4),
        _builds("118 121 124 126", 60, 70, *_HOPPER) | _builds("128", 70, *_BLACKWELL)
        | _builds("130 132", *_BLACKWELL),
        _ROCM_FROM_050,
    ),
    Release("0.49.2", (3, 10), (2, 3), _CUDA_OF_048, _ROCM_OF_049),
    Release("0.48.2", (3, 9), (2, 3), _CUDA_OF_048),
    Release(
        "0.47.0", (3, 9), (2, 2),
        _builds(_UP_TO_126, 50, 60, 70, *_HOPPER) | _builds("128 129", 70, *_BLACKWELL),
    ),
    Release(
        "0.45.5", (3, 8), (2, 0),
        _builds("117", 50, 60, 70, 75, 80, 86) | _builds(_UP_TO_126, 50, 60, 70, *_HOPPER)
        | _builds("128", 70, *_BLACKWELL),
    ),
    Release(
        "0.42.0", (3,), (1,),
        _builds("110", 75, 80) | _builds("111 114 115 117", 75, 80, 86)
        | _builds("118 120 121 122 123", *_HOPPER),
    ),
)  # fmt: skip


def release_of(version: str) -> tuple[int, ...]:
    """Return a sort key. It includes the post-release number, since one such changed the rule."""
    post = re.search(r"\.post(\d{1,9})", version)
    return (*numbers(version), *([int(post[1])] if post else []))


def rule_for(version: str) -> Rule | None:
    release = release_of(version)
    return next((rule for rule in reversed(_RULES) if rule.since <= release), None)
