"""From a dataset to a policy."""
