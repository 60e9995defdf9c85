"""Scenes on this machine, with every kind that the product has."""

from abicheck.diagnose.scene import Scene
from abicheck.kinds.table import KINDS
from abicheck.machine.disk import this_machine


def scene_with(runtime):
    return Scene(this_machine(runtime), KINDS)
