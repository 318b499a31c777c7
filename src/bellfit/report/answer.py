"""The answer of `learn` and `evaluate`, in plain sentences."""

from dataclasses import dataclass, replace

from bellfit.logs.origin import Origin
from bellfit.logs.summary import Summary
from bellfit.ope.constants import Constants
from bellfit.ope.evaluation import Evaluation
from bellfit.ope.interval import Interval
from bellfit.ope.outlook import RareLoss, Settling
from bellfit.policies.rules import Always, Rule
from bellfit.policies.targets import TargetPolicy
from bellfit.report.reasons import reasons
from bellfit.report.wording import about_so_many, natural, number

_FLAGS = ("yes", "no", "true", "false")


@dataclass(frozen=True)
class Names:
    """What the sentences call things. Backticks mark the user's own words."""

    policy: str
    baseline: str
    reward: str
    action: str  # the column
    per: str | None = None  # the time over which the discount applies once, where that is not a row
    are_amounts: bool = False

    @classmethod
    def of(cls, learned: bool, baseline: TargetPolicy | None, baseline_name: str | None, origin: Origin) -> "Names":
        policy = "the learned policy" if learned else "the policy"
        names = cls(
            policy, "the logged behaviour", origin.reward, origin.keywords.get("action", "action"), period(origin)
        )
        if isinstance(baseline, Always):
            return replace(names, baseline=f"always {names.of_action(baseline.label)}")
        if baseline_name is not None:
            return replace(names, baseline=f"`{baseline_name}`")
        kind = "rule" if isinstance(baseline, Rule) else "policy"
        return names if baseline is None else replace(names, baseline=f"the baseline {kind}")

    def of_action(self, label: object) -> str:
        """A bare number or a yes means little without its column."""
        is_word = any(letter.isalpha() for letter in str(label)) and str(label).lower() not in _FLAGS
        return f"`{label}`" if is_word else f"`{self.action}` = {label}"

    @property
    def baseline_title(self) -> str:
        return capitalised(self.baseline.removeprefix("the "))

    @property
    def in_reward(self) -> str:
        return "" if self.reward.lower() == "reward" else f" in `{self.reward}`"


def period(origin: Origin) -> str | None:
    """Write `per` as "7d", or as "7 in `week`" where the steps are numbers."""
    per = origin.keywords.get("per")
    if per is None:
        return None
    return str(per) if str(per).strip()[-1].isalpha() else f"{per} in `{origin.step}`"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def interval_numbers(interval: Interval) -> list[str]:
    """Write the estimate and the two ends, with the digits that the width warrants."""
    reach = None if interval.low is None or interval.high is None else (interval.high - interval.low) / 2
    ends = (interval.estimate, interval.low, interval.high)
    return ["unknown" if end is None else number(end, reach) for end in ends]


def in_words(interval: Interval) -> str:
    """Write an interval as "41.2 (38.9 to 43.5)"."""
    if interval == Interval(0, 0, 0):
        return "0"
    return "unknown" if interval == Interval() else "{} ({} to {})".format(*interval_numbers(interval))


def interval_rows(evaluation: Evaluation, names: Names) -> list[dict[str, str]]:
    """Return the intervals in words, each with its `name`, `title`, `estimate` and `range`."""
    titles = {"logged_value": "Logged behaviour"}
    if evaluation.baseline is None:
        titles = {"value": "Policy"} | titles
    else:
        titles["value"] = "Policy"
        titles["baseline_value"] = names.baseline_title
    titles["improvement"] = "Improvement"
    rows = []
    for name, title in titles.items():
        estimate, low, high = interval_numbers(getattr(evaluation, name))
        reach = "" if low == high == "unknown" else f"{low} to {high}"
        rows.append({"name": name, "title": title, "estimate": estimate, "range": reach})
    return rows


def headline(evaluation: Evaluation, names: Names, constant: object = None) -> str:
    """`constant` is the policy's one action, if it has no other."""
    what = "" if constant is None else f": always {names.of_action(constant)}"
    return {
        "adopt": f"Adopt {names.policy}{what}.",
        "keep": f"Keep {names.baseline}.",
        "inconclusive": f"Inconclusive: the log cannot say whether {names.policy} beats {names.baseline}.",
    }[evaluation.recommendation]


def summary(evaluation: Evaluation, names: Names) -> str:
    gain = evaluation.improvement
    if evaluation.value.estimate is None:
        return f"The log cannot tell what {names.policy} is worth."
    worth = f"{capitalised(names.policy)} is worth about {in_words(evaluation.value)}{names.in_reward}"
    if gain.estimate is None or gain.low is None or gain.high is None:
        return f"{worth}."
    if evaluation.is_baseline:
        return f"{worth}. It does the same as {names.baseline}."
    if gain.low > 0 or gain.high < 0:
        size = number(abs(gain.estimate), (gain.high - gain.low) / 2)
        return f"{worth}, which is about {size} {'more' if gain.low > 0 else 'less'} than {names.baseline}."
    other = f"{names.baseline} about {in_words(evaluation.baseline_value)}"
    return f"The log shows no improvement on {names.baseline}. {worth}, and {other}."


def all_reasons(evaluation: Evaluation, log: Summary) -> list[str]:
    own = reasons(evaluation, log)
    if evaluation.baseline is None or evaluation.is_baseline:
        return own
    return own + [f"With the baseline as the policy: {reason}" for reason in reasons(evaluation.baseline, log)]


def on_settling(settling: Settling, names: Names) -> str:
    allowed = f"The gain may still be as large as {number(settling.gain_allowed)}{names.in_reward}."
    if settling.more_episodes is None:
        return (
            f"{allowed} More episodes of the same kind would not settle it, since the doubt is not mainly noise. "
            "A trial of the policy itself would."
        )
    if not settling.more_episodes:
        return allowed
    return (
        f"{allowed} About {about_so_many(settling.more_episodes)} more episodes like these would show a gain of half "
        "that, four times in five."
    )


def on_rare_loss(rare: RareLoss, names: Names) -> str:
    return (
        f"A loss of {number(rare.loss)}{names.in_reward}, which only the policy risks, once in {rare.once_in:,} "
        "episodes, would cancel the gain that is shown. A log of this size could have missed an event so rare."
    )


def on_personalising(constants: Constants, names: Names) -> str:
    margin = constants.personalising
    if constants.best is None and names.are_amounts:
        return f"The log cannot score {names.of_action(constants.scored[0].action)} taken throughout."
    if constants.best is None:
        return "The log cannot score any single action taken throughout."
    kind = "the best of the commonest actions" if constants.unscored else "the best single action"
    kind = "the most promising single amount" if names.are_amounts else kind
    if any(one.value.estimate is None for one in constants.scored):
        kind += " that the log can score"
    best = f"always {names.of_action(constants.best)}, {kind}"
    if margin.low is None or margin.high is None:
        return f"The log cannot say whether the policy beats {best}."
    difference = f"The policy's difference from {best}, is {in_words(margin)}{names.in_reward}."
    if margin.low > 0:
        return f"Personalising pays. {difference}"
    if margin.estimate == margin.high == 0:
        return f"The policy does not personalise: it is {best}."
    return f"Personalising is not shown to pay. {difference}"


def constant_rows(constants: Constants) -> list[dict[str, str]]:
    return [
        {"action": str(one.action), "value": in_words(one.value), "improvement": in_words(one.improvement)}
        for one in sorted(constants.scored, key=lambda one: natural(one.action))
    ]


def on_per_step(value: Interval, baseline_value: Interval, improvement: Interval, names: Names) -> str:
    other = "" if baseline_value.estimate is None else f", and {names.baseline} {in_words(baseline_value)}"
    difference = "" if improvement.estimate is None else f" The difference is {in_words(improvement)}."
    return (
        f"Per {names.per or 'step'}, {names.policy} earns about {in_words(value)}{names.in_reward}{other}.{difference} "
        "These are averaged over the logged states, and over the time that follows them as the discount weighs it."
    )


def left_out(count: int, episodes: int) -> str:
    return f"{count:,} of the {episodes:,} episodes took part in choosing this policy, and are left out."
