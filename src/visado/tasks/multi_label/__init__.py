"""Models that score each class on its own, so that an image may have several or none."""
