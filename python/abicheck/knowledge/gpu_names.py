"""The architecture of an NVIDIA GPU, from the name that it is sold under.

Source: NVIDIA's table of compute capabilities.
"""

import re

from abicheck.knowledge.architectures import Sm

# What people type for one GPU, in capitals, without separators and without the words of
# `_DECORATION`. Every pattern that matches counts, so "RTX6000" has three meanings.
_TYPED = (
    (121, r"GB10|DGXSPARK"),
    (120, r"(RTX)?50[5-9]0D?|(RTX)?PRO\d{3,4}D?(BLACKWELL)?|RTX\d{4}(BLACKWELL|PRO)"),
    (120, r"RTX[456]000|BLACKWELL"),
    (110, r"(JETSON)?(AGX)?THOR"),
    (103, r"G?B300|BLACKWELL"),
    (100, r"G?B200|B100|BLACKWELL"),
    (90, r"G?H[128]00|H20(3E)?|HOPPER"),
    (89, r"(RTX)?40[5-9]0D?|(RTX)?\d{3,4}(SFF)?ADA|L(2|4|20|40[SG]?)|ADA(LOVELACE)?"),
    (89, r"RTX[2456]000"),
    (87, r"(JETSON)?(AGX)?ORIN(NANO|NX)?"),
    (86, r"(RTX)?30[5-9]0|RTX2050|(RTX)?A([1-6]000|[45]500)|RTXA[45]00|A(2|10G?|16|40)|AMPERE"),
    (80, r"A[18]00|A30|AMPERE"),
    (75, r"(RTX)?20[678]0|(GTX)?16[356]0|T4G?|(QUADRO)?(RTX[4568]000|T([46]|1[02]|20)00)"),
    (75, r"QUADRORTX3000|TITANRTX|TURING"),
    (72, r"(JETSON)?(AGX)?XAVIER(NX)?"),
    (70, r"V100S?|(QUADRO)?GV100|TITANV|VOLTA"),
    (61, r"(GTX?)?10[3-8]0|P40?|(QUADRO)?P[1-6]\d00|QUADROP\d{3}|TITANXP?|MX[123][1-5]0|PASCAL"),
    (60, r"P100|(QUADRO)?GP100|PASCAL"),
    (52, r"GTX9[5-8]0|M[46]0|(GTX)?TITANX"),
    (50, r"GTX750|9[2-6]0MX?"),
    (37, r"K80"),
    (35, r"K[24]0[CM]?|GT7[123]0"),
)
# Makers, memory, boards and editions, none of which changes the architecture.
_DECORATION = (
    r"NVIDIA|GEFORCE|TESLA|(\b\d+|(?<=00)\d\d) ?GI?B?\b|HBM\d?E?|SXM\d?|PCIE|NVL\d*|TI\b"
    r"|SUPER|LAPTOP|GPU|GENERATION|MAX Q|SERVER|WORKSTATION|EDITION|TENSOR CORE"
)
# How a model's name looks in a log, where a short one needs its maker's or its series'.
_IN_A_LOG = (
    r"(?:(?:Quadro )?RTX|GTX?) ?(?:PRO |A)?(?!\d000 series)\d{3,4}(?: Ada)?"
    r"|(?:Tesla|Quadro|NVIDIA) [AKLMPT]\d+[cm]?|TITAN (?:RTX|V|Xp)|(?:Jetson(?: AGX)?|NVIDIA) Thor"
    r"|Orin|DGX Spark|GB10|G?B[23]00|G?H[128]00|H20|L40S?|A10G|[APV][18]00S?|MX\d{3}|9\d0MX?"
)


def nvidia_named(name: str) -> list[Sm]:
    """Return every architecture that a model's name can mean, however it is spelt."""
    words = re.sub(_DECORATION, "", re.sub(r"[-_\s]+", " ", name.upper())).replace(" ", "")
    return sorted({Sm(number) for number, names in _TYPED if re.fullmatch(names, words)})


def nvidia_in(text: str) -> Sm | None:
    """Return the newest architecture among the models that a log names beyond doubt."""
    # Looking behind in the pattern itself would make the search many times slower.
    found = re.finditer(rf"(?:{_IN_A_LOG})(?:Ti)?(?![A-Za-z\d])", text)
    names = {name[0] for name in found if not text[name.start() - 1 : name.start()].isalnum()}
    return max((meant[0] for meant in map(nvidia_named, names) if len(meant) == 1), default=None)
