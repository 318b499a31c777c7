"""Function classes, and where the log supports them."""
