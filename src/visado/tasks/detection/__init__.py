"""Detectors: a list of scored boxes for each image."""
