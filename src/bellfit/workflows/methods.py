"""The names that `learn` and `evaluate` take. `--help` reads them, so this module imports nothing."""

METHODS = ("auto", "table", "linear", "forest", "network", "tree")
ESTIMATORS = ("auto", "table", "lstd", "rollout", "importance")
