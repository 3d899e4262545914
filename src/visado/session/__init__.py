"""One run of a plan under pytest, from collection to the published files."""
