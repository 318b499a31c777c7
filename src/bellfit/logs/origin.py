"""Where a log came from, so that a report can use the table's own words and repeat the reading."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Origin:
    table: str | None = None  # None for a log that no table made
    reward: str = "reward"
    keywords: dict[str, Any] = field(default_factory=dict)  # of `read_log`, where they were given

    @classmethod
    def of(cls, table: str, reward: str, settings: Any) -> "Origin":
        given = settings.named | vars(settings)
        del given["named"]
        return cls(table, reward, {name: value for name, value in given.items() if value})
