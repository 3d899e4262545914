"""The `robustness` check."""
