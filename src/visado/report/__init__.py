"""Renders stored evidence. Nothing is computed here."""
