"""The answer of `compare`, in plain sentences."""

from collections.abc import Mapping
from typing import Any

from bellfit.ope.evaluation import Evaluation
from bellfit.report.answer import Names, in_words

_WORDS = {"adopt": "adopt", "keep": "not better", "inconclusive": "inconclusive"}


def summary(evaluations: Mapping[str, Evaluation], best: str | None, names: Names) -> str:
    rivals = [one for one in evaluations.values() if not one.is_baseline]
    if best is not None:
        gain = f"It beats {names.baseline} by about {in_words(evaluations[best].improvement)}{names.in_reward}."
        others = sum(one.recommendation == "adopt" for one in rivals) - 1
        also = (
            f" {others} more {'does' if others == 1 else 'do'} so too; this one has the surest gain." if others else ""
        )
        return f"Adopt `{best}`. {gain}{also}"
    if all(one.recommendation == "keep" for one in rivals):
        return f"Keep {names.baseline}. None of these policies beats it."
    return f"Inconclusive. The log shows no policy to beat {names.baseline}, and does not rule that out."


def row(name: str, evaluation: Evaluation) -> dict[str, Any]:
    return {
        "name": name,
        "value": in_words(evaluation.value),
        "improvement": "" if evaluation.is_baseline else in_words(evaluation.improvement),
        "recommendation": "the baseline" if evaluation.is_baseline else _WORDS[evaluation.recommendation],
        "verdict": evaluation.verdict,
    }
