"""Decoding, perturbing and fingerprinting images."""
