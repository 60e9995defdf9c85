"""How to get a working build of each popular native package.

To add one, read its setup.py and its installation guide, and name them in the row's `source`.
"""

import re

from abicheck.knowledge.recipes import compiled, prebuilt
from abicheck.knowledge.recipes.model import Recipe

__all__ = ["RECIPES", "Recipe", "recipe_for"]

RECIPES = (*compiled.RECIPES, *prebuilt.RECIPES)
_BY_MODULE = {module: recipe for recipe in RECIPES for module in recipe.modules}
_BY_NAME = {recipe.name: recipe for recipe in RECIPES}


def recipe_for(name: str) -> Recipe | None:
    """Return the recipe of a distribution, or of the one that holds a top-level module."""
    return _BY_NAME.get(re.sub(r"[-_.]+", "-", name).lower()) or _BY_MODULE.get(name)
