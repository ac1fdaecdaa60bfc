"""Where a posterior comes from, besides measurements: maps, given poses and saved posteriors."""
