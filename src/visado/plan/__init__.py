"""The plan: what a user writes in thresholds.toml."""
