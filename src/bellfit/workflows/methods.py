"""The names that `learn` takes for its method. `--help` reads them, so this module imports nothing."""

METHODS = ("auto", "table", "linear", "forest", "network")
