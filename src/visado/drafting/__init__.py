"""Writes plans from flags and metadata, for `visado init` and `visado compare`."""
