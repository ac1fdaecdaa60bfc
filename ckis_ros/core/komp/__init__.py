"""Kernel orthogonal matching pursuit (KOMP). Start with solver.py."""
