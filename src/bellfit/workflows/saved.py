"""What the files of learned policies bring to `evaluate` and `compare`."""

from collections.abc import Sequence

from bellfit.base.errors import InputError
from bellfit.logs.dataset import Dataset
from bellfit.policies.targets import TargetPolicy


def discount_of(policies: Sequence[TargetPolicy], data: Dataset, given: float | None) -> float | None:
    """Return the discount that was given, or else the one that the policies were learned with."""
    sources = [one for policy in policies if (one := policy.provenance) and one.gamma is not None]
    if given is not None or not sources:
        return given
    if len(discounts := {source.gamma for source in sources}) > 1:
        raise InputError(f"The policies were learned with different discounts, {discounts}. Choose one with --gamma.")
    per = data.first.origin.keywords.get("per")
    for source in sources:
        if data.first.origin.table is not None and str(source.per) != str(per):
            unit = "row" if source.per is None else source.per
            raise InputError(
                f"The policy was learned with a discount of {source.gamma} per {unit}, and this log was read with "
                f"per={per!r}. Read it as that one was, or give --gamma."
            )
    return sources[0].gamma
