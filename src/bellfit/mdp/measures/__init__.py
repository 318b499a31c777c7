"""The hardness measures of the theory, computed exactly on a known model."""
