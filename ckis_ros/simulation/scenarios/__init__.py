"""Seeded runs that the benchmarks measure at length, and the tests in brief."""
