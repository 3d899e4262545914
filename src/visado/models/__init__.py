"""Model files: their runtimes, preprocessing and contract."""
