"""The planners' settings that leave only the proposal's algorithm."""

from typing import Any

# With no fallback, and no watching of the expert, a plan is DELPHI's own and `expert_queries` counts every question.
BARE_DELPHI: dict[str, Any] = {"fallback": False, "max_check_queries": 0}
