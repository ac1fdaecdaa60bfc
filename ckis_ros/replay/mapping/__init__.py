"""Brings the given map up to date with what a run saw."""
