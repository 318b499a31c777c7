"""Playing a policy in a model of nearly deterministic dynamics."""
