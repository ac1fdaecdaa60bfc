"""Where a belief comes from, besides measurements: maps, given poses and saved posteriors."""
