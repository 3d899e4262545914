"""Classifiers: one class for each image."""
