"""For each task, a synthetic model and its truth."""
