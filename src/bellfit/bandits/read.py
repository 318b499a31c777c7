"""A source of arms from the text or the table that names it."""

import os
from typing import Any

from bellfit.bandits.reservoirs import Arms, BetaReservoir, Reservoir, Source
from bellfit.base.errors import InputError

FORMS = (
    "uniform, beta:A,B, means such as 0.2,0.8, means with weights such as 0:0.9,1:0.1, "
    "or a table with a column mean and perhaps a column weight"
)


def read_source(text: str, *, finite: bool = False, noiseless: bool = False) -> Source:
    """Read one of `FORMS`. With `finite` the means are the arms themselves, and not a law to draw them from."""
    means: Any
    weights: Any = None
    try:
        if os.path.isfile(text):  # noqa: PTH113  Path.is_file raises on a long list of means.
            from bellfit.tables.table import read_table

            table = read_table(text, header=["mean"])
            means = table.numbers(column := table.require("mean"))
            table.refuse_any((means < 0) | (means > 1), column, "which is outside 0 to 1. Rescale the means.")
            weights = table.numbers(column) if (column := table.find("weight") or "") else None
        elif text.lower() == "uniform" or text.lower().startswith("beta:"):
            if finite or noiseless:
                raise InputError(f"{text} is endless, with arms that pay 0 or 1. List the means, or drop the option.")
            a, b = map(float, (text.partition(":")[2] if ":" in text else "1,1").split(","))
            return BetaReservoir(a, b)
        elif ":" in text:
            means, weights = zip(*(map(float, part.split(":")) for part in text.split(",")), strict=True)
        else:
            means = [float(part) for part in text.split(",")]
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f'"{text:.80}" is neither a reservoir nor a file. Write {FORMS}.') from error
    if not finite:
        return Reservoir(means, weights, noiseless=noiseless)
    if weights is not None or noiseless:
        raise InputError("A finite set of arms has no weights, and pays 0 or 1. List each arm's mean once.")
    return Arms(means)
