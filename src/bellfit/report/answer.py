"""The answer of `learn` and `evaluate`, in plain sentences."""

from bellfit.ope.evaluation import Evaluation
from bellfit.ope.interval import Interval
from bellfit.report.wording import number

_TITLES = {"value": "Policy", "logged_value": "Logged behaviour", "improvement": "Improvement"}


def interval_numbers(interval: Interval) -> list[str]:
    """Write the estimate and the two ends, with the digits that the width warrants."""
    reach = None if interval.low is None or interval.high is None else (interval.high - interval.low) / 2
    ends = (interval.estimate, interval.low, interval.high)
    return ["unknown" if end is None else number(end, reach) for end in ends]


def in_words(interval: Interval) -> str:
    """Write an interval as "41.2 (38.9 to 43.5)"."""
    return "{} ({} to {})".format(*interval_numbers(interval))


def interval_rows(evaluation: Evaluation) -> list[dict[str, str]]:
    """Return the intervals in words, each with its `name`, `title`, `estimate` and `range`."""
    rows = []
    for name, title in _TITLES.items():
        estimate, low, high = interval_numbers(getattr(evaluation, name))
        reach = "" if low == high == "unknown" else f"{low} to {high}"
        rows.append({"name": name, "title": title, "estimate": estimate, "range": reach})
    return rows


def summary(evaluation: Evaluation, learned: bool) -> str:
    policy = "learned policy" if learned else "policy"
    gain = evaluation.improvement
    if evaluation.value.estimate is None:
        return f"The log cannot tell what the {policy} is worth."
    worth = f"The {policy} is worth about {in_words(evaluation.value)}"
    if gain.estimate is None or gain.low is None or gain.high is None:
        return f"{worth}."
    if gain.low > 0 or gain.high < 0:
        size = number(abs(gain.estimate), (gain.high - gain.low) / 2)
        return f"{worth}, which is about {size} {'more' if gain.low > 0 else 'less'} than the logged behaviour."
    logged = f"the logged behaviour about {in_words(evaluation.logged_value)}"
    return f"The log shows no improvement on the logged behaviour. {worth}, and {logged}."


def left_out(count: int, episodes: int) -> str:
    return f"{count:,} of the {episodes:,} episodes took part in choosing this policy, and are left out."
