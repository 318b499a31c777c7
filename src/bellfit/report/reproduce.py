"""The illustrated page of `bellfit reproduce`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bellfit.report.figures import plot
from bellfit.report.page import render_page

if TYPE_CHECKING:
    from bellfit.studies.frame.runner import Claim


def claims_page(claims: Sequence["Claim"], *, seed: int) -> bytes:
    figures = {claim.id: plot(claim.figure) for claim in claims if claim.figure}
    return render_page("reproduce.html", {"claims": claims, "figures": figures, "seed": seed})
