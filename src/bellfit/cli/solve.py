"""`bellfit solve`: the exact solution of a known model."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bellfit.base.errors import LimitError
from bellfit.base.files import refuse_overwriting, write_whole
from bellfit.base.outputs import check_outputs, save_outputs
from bellfit.base.plain import to_json
from bellfit.cli.output import Json, print_json, print_table, progress_bar, say

if TYPE_CHECKING:
    from bellfit.mdp.measures.conditions import Conditions
    from bellfit.mdp.solver import Solution

SHOWN_STATES = 100
MAX_SAVED = 2 * 10**7
ANSWERS = {True: "yes", False: "no", None: "unknown"}


def command(
    model: Annotated[str, typer.Argument(help="A table of transitions, an .npz, or a Gymnasium id.")],
    gamma: Annotated[float | None, typer.Option(help="The discount. 1 is allowed where the process ends.")] = None,
    horizon: Annotated[int | None, typer.Option(help="The number of steps.")] = None,
    start: Annotated[str | None, typer.Option(help="The state to start from.")] = None,
    tol: Annotated[float | None, typer.Option(help="The largest error allowed in any value [default: 1e-6].")] = None,
    method: Annotated[str, typer.Option(help="Or value_iteration, policy_iteration, linear_program.")] = "auto",
    features: Annotated[Path | None, typer.Option(help="A table of features: say which conditions hold.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook that holds the model.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="A table to write, or a folder for policy.csv and result.json.")
    ] = None,
    json: Json = False,
) -> None:
    """Solve a known model exactly, with a proven bound on the error.

    A table has the columns state, action, next_state, probability and reward. Give --gamma, --horizon, or both.
    """
    from bellfit.mdp.read import read_model
    from bellfit.mdp.solver import solve

    paths = (
        [] if out is None else [out] if out.suffix and not out.is_dir() else [out / "policy.csv", out / "result.json"]
    )
    refuse_overwriting([model, features], paths)
    folder = out if len(paths) > 1 else None
    check_outputs("solve", folder, [path.name for path in paths])
    found = None
    with progress_bar() as progress:
        progress("reading the model", 0, 1)
        mdp = read_model(model, gamma, horizon=horizon, start=start, sheet=sheet)
        if (json or paths) and (mdp.horizon or 1) * mdp.n_states > MAX_SAVED:
            raise LimitError(f"The policy has over {MAX_SAVED:,} rows. Leave out --out and --json, or use Python.")
        solution = solve(mdp, tol, method=method.replace("-", "_"), progress=progress)
        if features is not None:
            from bellfit.mdp.feature_table import read_features
            from bellfit.mdp.measures.conditions import conditions

            table = read_features(features, mdp)
            found = conditions(mdp, table.features, table.mu, state_features=table.state_features, progress=progress)
    result = _result(solution) | ({} if found is None else _conditions(found, solution))
    if folder is not None:
        contents = {"policy.csv": _policy_table(result, paths[0]), "result.json": to_json(result).encode()}
        save_outputs("solve", folder, contents)
    elif out is not None:
        write_whole({out: _policy_table(result, out)})
    if json:
        print_json(result)
    else:
        _print(result, paths)


def _result(solution: "Solution") -> dict[str, Any]:
    """With a horizon, `policy` and `values` have one list a step. A terminal state has no action."""
    import numpy as np

    from bellfit.mdp.tabular import END

    mdp = solution.mdp
    count = mdp.n_states - (mdp.states[-1] is END)
    labels = np.array([*mdp.actions, None], dtype=object)
    return {
        "start_value": solution.start_value,
        "error_bound": solution.error_bound,
        "gamma": mdp.gamma,
        "horizon": mdp.horizon,
        "states": list(mdp.states[:count]),
        "actions": list(mdp.actions),
        "terminal_states": [mdp.states[state] for state in np.flatnonzero(mdp.terminal[:count]).tolist()],
        "policy": labels[np.where(mdp.terminal, -1, solution.actions)[..., :count]],
        "values": solution.v[..., :count] + 0.0,
    }


def _conditions(found: "Conditions", solution: "Solution") -> dict[str, Any]:
    from bellfit.mdp.measures.conditions import DESCRIPTIONS

    mdp, rows = solution.mdp, {}
    measures: dict[str, Any] = vars(found.hierarchy) | {
        "complete": found.completeness,
        "coverable": found.coverability,
        "concentrable": found.concentrability,
        "optimal_covered": found.optimal_concentrability,
    }
    sizes = {
        "features_covered": ("leverage", found.leverage),
        "identifiable": ("sigma_min", found.lstd and found.lstd.sigma_min),
    }
    for name, description in DESCRIPTIONS.items():
        (what, size), place = sizes.get(name, (None, None)), None
        if measure := measures.get(name):
            what, size = ("error", measure.error) if hasattr(measure, "error") else ("coefficient", measure.value)
            place = getattr(measure, "place", None)
        rows[name] = {
            "description": description,
            "holds": found.holds[name],
            "measure": None if size is None else what,
            "value": size,
            "kind": measure.kind if measure else None if size is None else "exact",
            "step": place.step if place and mdp.horizon else None,
            "state": place and mdp.states[place.state],
            "action": mdp.actions[place.action] if place and place.action is not None else None,
        }
    return {"conditions": rows, "guarantees": found.guarantees}


def _policy_table(result: dict[str, Any], path: Path) -> bytes:
    import polars as pl

    from bellfit.tables.table import table_bytes

    steps, states = result["horizon"], result["states"]
    columns = {"step": [step for step in range(steps) for _ in states]} if steps else {}
    columns |= {"state": states * (steps or 1), "action": result["policy"].ravel().tolist()}
    return table_bytes(pl.DataFrame(columns | {"value": result["values"].ravel()}), path)


def _print(result: dict[str, Any], paths: list[Path]) -> None:
    states, horizon, bound = result["states"], result["horizon"], result["error_bound"]
    policy, values = (result[name][0] if horizon else result[name] for name in ("policy", "values"))
    largest = max(map(abs, values)) or 1.0
    decimals = max(0, min(7 - math.floor(math.log10(largest)), -math.ceil(math.log10(bound or 1e-300))))

    def number(value: float) -> str:
        return f"{round(value, decimals) + 0.0:.10g}"

    say(
        f"{len(states):,} states, {len(result['actions']):,} actions, discount {result['gamma']}",
    )
    say(f"Value from the start: {number(result['start_value'])}. No value is off by more than {bound:.1e}.")
    if ended := result["terminal_states"]:
        say(
            f"The process ends in the terminal states: {', '.join(map(str, ended[:10]))}"
            + (", ..." if len(ended) > 10 else ".")
        )
    say()
    if horizon:
        say(f"The first of {horizon:,} steps:")
    rows = zip(states[:SHOWN_STATES], policy, values, strict=False)
    print_table(("state", "action", "value"), [(s, "(terminal)" if a is None else a, number(v)) for s, a, v in rows])
    if len(states) > SHOWN_STATES:
        say(f"... and {len(states) - SHOWN_STATES:,} more states. --out and --json give them all.")
    if "conditions" in result:
        say()
        measured = [
            (row["description"], ANSWERS[row["holds"]], *_measured(row)) for row in result["conditions"].values()
        ]
        print_table(("condition", "holds", "measure", "worst at"), measured)
        for answer, heading in ((True, "With a guarantee:"), (False, "Without one:"), (None, "Undecided:")):
            lines = [f"  {g.algorithm}, from {g.access}. {g.reason}" for g in result["guarantees"] if g.holds is answer]
            if lines:
                say("\n".join(["", heading, *lines]))
    if paths:
        say(f"\nWrote {' and '.join(map(str, paths))}.")


def _measured(row: dict[str, Any]) -> tuple[str, str]:
    if row["value"] is None or (row["holds"] and row["measure"] == "error"):
        return "", ""
    sign = {"exact": "", "lower bound": "at least ", "upper bound": "at most "}[row["kind"]]
    where = ", ".join(f"{name} {row[name]}" for name in ("step", "state", "action") if row[name] is not None)
    return f"{row['measure']} {sign}{row['value']:.4g}", where
