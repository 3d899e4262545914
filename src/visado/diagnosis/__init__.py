"""Looks for the cause of a failure. It never changes a verdict."""
