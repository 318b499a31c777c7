"""Off-policy evaluation: the estimators, the gaps in a log, the interval and the verdict."""
