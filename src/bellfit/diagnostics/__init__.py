"""The checks of a log: overlap, memory and completeness."""
