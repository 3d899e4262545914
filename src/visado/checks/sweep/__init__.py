"""The `sweep` check."""
