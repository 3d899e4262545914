"""Running models on images, and the cache of their outputs."""
