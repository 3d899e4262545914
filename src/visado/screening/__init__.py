"""Rules that flag an image by its scores, and their calibration."""
