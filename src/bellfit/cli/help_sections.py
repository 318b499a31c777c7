"""Long lists of options, shown under headings."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from typer.core import TyperCommand

from bellfit.cli.log_options import LogReader

Sections = dict[str, Iterable[str]]
"""The parameters under each heading. One that is listed twice goes under the first."""

_OUTPUT: Sections = {"Output and running": ("out", "json", "seed", "cluster", "help")}
_HOW_TO_READ = ("ends", "horizon", "per", "continuous", "categorical", "allow_gaps", "sheet")
_OF_A_LOG: Sections = {
    "The policy to learn": ("method", "depth", "no_history", "limit", "share"),
    "The policy to score": ("policy", "target_action", "target_probs", "always", "rule", "shift", "scale"),
    "The question": ("baseline", "gamma", "by"),
    "The evidence": ("level", "confounding", "placebo", "estimator"),
    "The log's columns": [field.name for field in fields(LogReader) if field.name not in _HOW_TO_READ],
    "How to read the log": _HOW_TO_READ,
    **_OUTPUT,
}
_SECTIONS: dict[str, Sections] = dict.fromkeys(("learn", "evaluate", "compare", "diagnose"), _OF_A_LOG) | {
    "plan": {
        "The problem": ("features", "horizon", "gamma", "deterministic", "stationary", "option"),
        "The expert": ("expert", "show", "actions"),
        "The planner": ("method", "bound", "epsilon", "try_greedy"),
        "Budgets": ("max_queries", "max_check_queries", "max_samples", "max_nodes"),
        **_OUTPUT,
    }
}


class SectionedCommand(TyperCommand):
    """Typer's own panels need Rich, whose import would slow `--help` down."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = _SECTIONS.get(str(self.name), {})
        records: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Arguments", *sections, "Options")}
        for parameter in self.get_params(ctx):
            title = next((title for title, names in sections.items() if parameter.name in names), "Options")
            if record := parameter.get_help_record(ctx):
                records["Arguments" if parameter.param_type_name == "argument" else title].append(record)
        for title, rows in records.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)
