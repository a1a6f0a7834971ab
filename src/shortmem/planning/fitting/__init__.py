"""Heuristics that fit what the search found into a few nodes, or into a window."""
