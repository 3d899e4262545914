"""What a model is for. Each task is one folder, and nothing outside asks which it is."""
