"""Scores, figures and reports: NumPy arrays in, plain dictionaries and files out."""
