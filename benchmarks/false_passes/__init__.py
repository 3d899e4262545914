"""Measures how often each figure passes a model that only just misses its limit."""
