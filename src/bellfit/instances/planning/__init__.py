"""Planning problems, each with features, an expert and its ground truth."""
