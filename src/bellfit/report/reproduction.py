"""The Python that gives a result again."""

from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import Path

from bellfit.base.plain import plain
from bellfit.learning.recipe import Recipe
from bellfit.logs.log import Log


def in_python(log: Log, function: str, arguments: Sequence[str], settings: Mapping[str, str]) -> str:
    """`arguments` and `settings` are source text. What was passed as an object goes by a name: table, log or policy."""
    origin = log.origin
    lines = ["import bellfit", ""]
    if origin.table is not None:
        source = repr(origin.table) if _is_a_path(origin.table) else "table"
        keywords = [f"{name}={_literal(value)}" for name, value in origin.keywords.items()]
        lines.append(f"log = bellfit.read_log({', '.join([source, *keywords])})")
    call = ["log", *arguments, *(f"{name}={text}" for name, text in settings.items())]
    return "\n".join([*lines, f"result = bellfit.{function}({', '.join(call)})", 'result.save("out")'])


def of_recipe(recipe: Recipe) -> dict[str, str]:
    """Return the keywords of `learn` that were given, as source text."""
    keywords = {"method": repr(recipe.method) if isinstance(recipe.method, str) else "method"}
    if recipe.depth is not None:
        keywords["depth"] = str(recipe.depth)
    if not recipe.history:
        keywords["history"] = "False"
    for name, pairs in (("limits", recipe.limits), ("shares", recipe.shares)):
        if pairs:
            keywords[name] = repr(dict(plain(pairs)))
    return keywords


def _literal(value: object) -> str:
    return repr(value.value if isinstance(value, Enum) else value)


def _is_a_path(name: str) -> bool:
    try:
        return Path(name).exists() or "*" in name
    except (OSError, ValueError):
        return False
