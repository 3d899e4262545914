"""The true boxes of a dataset: one reader for each format, and what is checked of them all."""
