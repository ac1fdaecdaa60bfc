"""The configured inputs at run time: their adapters, and whether each is alive."""
