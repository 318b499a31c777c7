"""`bellfit reproduce`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bellfit.base.extras import how_to_install
from bellfit.cli.output import Cluster, Json, Seed, complain, print_json, print_table, progress_bar, say

if TYPE_CHECKING:
    from bellfit.studies.frame.runner import Claim


def command(
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[CLAIM]...", help="The claims to run; all if none.")
    ] = None,
    list_only: Annotated[bool, typer.Option("--list", help="Name the claims, and run nothing.")] = False,
    out: Annotated[Path | None, typer.Option(file_okay=False, help="A folder for report.html and claims.json.")] = None,
    seed: Seed = 0,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Run the theory's claims and check them. Exits with 1 if one fails."""
    from bellfit.base.errors import InputError
    from bellfit.base.outputs import check_outputs, save_outputs
    from bellfit.base.plain import to_json
    from bellfit.studies.frame.runner import reproduce, studies

    chosen = studies(ids or ())
    if list_only:
        if out is not None:
            raise InputError("--list runs nothing, so there is no page for --out. Leave out one of them.")
        if json:
            fields = ("id", "statement", "source", "kind")
            print_json({"claims": [{name: getattr(study, name) for name in fields} for study in chosen]})
        else:
            width = max(len(study.id) for study in chosen)
            for study in chosen:
                say(f"{study.id:{width}}  {study.statement}")
        return

    check_outputs("reproduce", out, ("report.html", "claims.json"))
    with progress_bar() as progress:
        claims = reproduce(ids or (), seed=seed, cluster=cluster, progress=progress)
    skipped = [study for study in chosen if study.missing_extra]
    for study in skipped:
        complain(f"{study.id} was not run, for lack of an extra. {how_to_install(str(study.missing_extra))}")
    summary = {"claims": [claim.summary() for claim in claims], "skipped": [study.id for study in skipped]}
    if out is not None:
        from bellfit.report.reproduce import claims_page

        page = claims_page(claims, seed=seed)
        save_outputs("reproduce", out, {"report.html": page, "claims.json": to_json(summary).encode()})
    if json:
        print_json(summary)
    else:
        _show(claims, in_full=bool(ids))
        if out is not None:
            say(f"The page is {out / 'report.html'}")
    if not all(claim.holds for claim in claims):
        raise typer.Exit(1)


def _show(claims: list["Claim"], *, in_full: bool) -> None:
    """Give the figures of the claims that were asked for by name or that fail, and one line for each other."""
    verdicts = {True: "holds", False: "FAILS"}
    if not in_full:
        print_table(
            ("claim", "verdict", "kind", "source"), ((c.id, verdicts[c.holds], c.kind, c.source) for c in claims)
        )
        say()
    for claim in claims:
        if in_full or not claim.holds:
            say(f"{claim.id}: {verdicts[claim.holds]}\n{claim.statement} ({claim.source})\n")
            say(f"{claim.evidence}. {claim.shows}\n")
            rows = (
                (
                    check.quantity,
                    f"{check.relation} {check.predicted:.6g} {check.slack}",
                    f"{check.measured:.6g}",
                    verdicts[check.holds],
                )
                for check in claim.checks
            )
            print_table(("quantity", "predicted", "measured", ""), rows)
            say()
    say(f"Claims that hold: {sum(claim.holds for claim in claims)} of {len(claims)}.")
