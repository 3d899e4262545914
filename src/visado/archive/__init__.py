"""The evidence archive: writing it, reading it and checking it."""
