"""Figures, tables and charts as plain records, and how their numbers are written."""
