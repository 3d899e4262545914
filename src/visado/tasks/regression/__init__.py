"""A model that gives one quantity for an image."""
