"""Where a log came from, so that a report can use the table's own words and repeat the reading."""

from dataclasses import dataclass, field
from typing import Any

from bellfit.logs.order import Order
from bellfit.logs.roles import Roles
from bellfit.tables.table import NumberFormat


@dataclass(frozen=True)
class Origin:
    table: str | None = None  # None for a log that no table made
    reward: str = "reward"
    keywords: dict[str, Any] = field(default_factory=dict)  # of `read_log`, where they were given
    step: str | None = None
    first_step: int | None = None  # where every episode counts its rows from one number
    reward_format: NumberFormat | None = None
    columns: tuple[str, ...] = ()

    @classmethod
    def of(cls, order: Order, roles: Roles, settings: Any) -> "Origin":
        given = settings.named | vars(settings)
        del given["named"]
        keywords = {name: value for name, value in given.items() if value}
        written = order.table.number_format(roles.reward)
        columns = tuple(order.table.frame.columns)
        return cls(order.table.name, roles.reward, keywords, roles.step, _first_step(order), written, columns)


def _first_step(order: Order) -> int | None:
    if order.steps is None or order.steps.dtype.kind != "i":
        return None
    first = int(order.steps[0])
    return first if (order.steps - order.position == first).all() else None
