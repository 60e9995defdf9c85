"""The architecture of an NVIDIA GPU, from the name that it is sold under.

Source: NVIDIA's table of compute capabilities.
"""

from __future__ import annotations

import re

# The first pattern that matches wins.
_NVIDIA = (
    (121, r"GB10|DGX Spark"),
    (120, r"RTX ?50[5-9]0|RTX PRO \d{3,4}"),
    (110, r"Jetson (?:AGX )?Thor|NVIDIA Thor"),
    (103, r"G?B300"),
    (100, r"G?B200"),
    (90, r"G?H[128]00|H20"),
    (89, r"RTX ?40[5-9]0|RTX \d{3,4} Ada|L40S?|NVIDIA L(?:4|20)"),
    (87, r"Orin"),
    (86, r"RTX ?30[5-9]0|RTX A\d{3,4}|A10G|NVIDIA A[14]0"),
    (80, r"A[18]00|NVIDIA A30"),
    (75, r"RTX ?20[678]0|GTX ?16[356]0|Tesla T4|Quadro RTX|TITAN RTX"),
    (70, r"V100S?|TITAN V"),
    (61, r"GTX? ?10[3-8]0|Tesla P40?|Quadro P\d{3,4}|TITAN Xp|MX[123][1-5]0"),
    (60, r"P100"),
    (52, r"GTX ?9[5-8]0|Tesla M[46]0"),
    (50, r"GTX ?750|9[2-6]0MX?"),
    (37, r"Tesla K80"),
    (35, r"Tesla K[24]0[cm]?|GT ?7[123]0"),
)


def _is_named(pattern: str, text: str) -> bool:
    # Looking behind in the pattern itself would make the search many times slower.
    found = re.finditer(rf"(?:{pattern})(?:Ti)?(?![A-Za-z\d])", text)
    return any(not text[name.start() - 1 : name.start()].isalnum() for name in found)


def nvidia_in(text: str) -> int | None:
    return next((number for number, names in _NVIDIA if _is_named(names, text)), None)
