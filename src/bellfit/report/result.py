"""The page of `learn` and `evaluate`, and its short form for notebooks."""

from collections.abc import Mapping
from typing import Any

from bellfit.report.page import render_page
from bellfit.report.review import on_balance, on_overlap, on_placebo
from bellfit.report.wording import number, percent

_WORDING = {"number": number, "percent": lambda share: percent(share) if share > 1e-9 else "0%"}


def result_page(summary: Mapping[str, Any]) -> bytes:
    """`summary` is result.json, with the intervals in words, the portrait, the thin spots and the command."""
    checks = {"on_overlap": on_overlap, "on_balance": on_balance, "on_placebo": on_placebo}
    return render_page("result.html", {**summary, **_WORDING, **checks, "scales": _scales(summary)})


def result_fragment(summary: Mapping[str, Any]) -> str:
    return render_page("result_fragment.html", summary).decode()


def comparison_page(summary: Mapping[str, Any]) -> bytes:
    return render_page("comparison.html", {**summary, **_WORDING})


def diagnosis_page(summary: Mapping[str, Any]) -> bytes:
    return render_page("diagnosis.html", {**summary, **_WORDING})


def _scales(summary: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """Place each interval that is known, in percent of the width. The values share a scale."""
    placed = {}
    for names, fixed in ((("value", "logged_value", "baseline_value"), {}), (("improvement",), {"zero": 0.0})):
        known = {name: summary[name] | fixed for name in names if None not in summary[name].values()}
        marks = [mark for interval in known.values() for mark in interval.values()]
        low, span = min(marks, default=0), max(marks, default=0) - min(marks, default=0)
        for name, interval in known.items():
            placed[name] = {key: round(4 + 92 * (x - low) / span if span else 50, 2) for key, x in interval.items()}
    return placed
