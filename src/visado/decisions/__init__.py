"""How a model's outputs become decisions."""
