"""From a table to checked, encoded transitions."""
