"""Finding the studies, and running them."""

import difflib
import importlib
import importlib.util
import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import bellfit.studies
from bellfit.base.cluster import connected
from bellfit.base.errors import InputError
from bellfit.base.extras import how_to_install
from bellfit.base.kernels import repeatable
from bellfit.base.progress import Progress, silent
from bellfit.studies.frame.finding import KINDS, Check, Draw, Finding


@dataclass(frozen=True)
class Study:
    id: str
    statement: str
    source: str
    kind: str
    run: Callable[..., Finding]
    missing_extra: str | None  # the extra of bellfit that must be installed before it can run


@dataclass(frozen=True, eq=False)
class Claim:
    """A study that has run."""

    id: str
    statement: str
    source: str
    kind: str
    shows: str
    checks: tuple[Check, ...]
    holds: bool
    figure: Draw | None

    @property
    def evidence(self) -> str:
        """The kind, in words."""
        return KINDS[self.kind]

    def summary(self) -> dict[str, object]:
        """Return the claim as plain data. `predicted` and `measured` have the same keys, one for each check."""
        return {
            "id": self.id,
            "statement": self.statement,
            "predicted": {check.quantity: check.predicted for check in self.checks},
            "measured": {check.quantity: check.measured for check in self.checks},
            "holds": self.holds,
            "source": self.source,
            "kind": self.kind,
            "shows": self.shows,
            "checks": [vars(check) | {"holds": check.holds} for check in self.checks],
        }


def studies(ids: str | Iterable[str] = ()) -> list[Study]:
    """Return the named studies in the order given, or all of them in the order of their ids."""
    modules = pkgutil.iter_modules(bellfit.studies.__path__)
    known = sorted(module.name.replace("_", "-") for module in modules if not module.ispkg)
    wanted = [name.strip().lower().replace("_", "-") for name in ([ids] if isinstance(ids, str) else ids)]
    for name in wanted:
        if name not in known:
            close = [other for other in known if name and name in other] or difflib.get_close_matches(name, known)
            hint = f" Did you mean {' or '.join(close)}?" if close else ""
            raise InputError(f'There is no claim "{name}".{hint} `bellfit reproduce --list` names them all.')
    return [_load(name) for name in dict.fromkeys(wanted or known)]


def _load(name: str) -> Study:
    module = importlib.import_module(f"bellfit.studies.{name.replace('-', '_')}")
    needed, extra = getattr(module, "NEEDS", ("bellfit", None))
    kind = getattr(module, "KIND", "construction")  # A study that does not say claims the least.
    missing_extra = None if importlib.util.find_spec(needed) else extra
    return Study(name, module.STATEMENT, module.SOURCE, kind, module.run, missing_extra)


def reproduce(
    ids: str | Iterable[str] = (), *, seed: int = 0, cluster: Any = None, progress: Progress = silent
) -> list[Claim]:
    """Run the named studies, or every study whose dependencies are installed. `cluster` is as for `learn`."""
    ids = [ids] if isinstance(ids, str) else list(ids)
    chosen = [study for study in studies(ids) if ids or not study.missing_extra]
    for study in chosen:
        if study.missing_extra:
            raise InputError(f'The claim "{study.id}" needs an extra. {how_to_install(study.missing_extra)}')
    claims = []
    with connected(cluster) as workers:
        outcomes = workers.map(partial(_claim, seed), chosen)
        for done, study in enumerate(chosen):
            progress(study.id, done, len(chosen))
            claims.append(next(outcomes))
    return claims


def _claim(seed: int, study: Study) -> Claim:
    with repeatable():
        found = study.run(seed=seed)
    return Claim(
        study.id, study.statement, study.source, study.kind, found.shows, tuple(found.checks), found.holds, found.figure
    )
