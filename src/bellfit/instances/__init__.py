"""Hard constructions and benchmark worlds, each with its ground truth."""
