"""Array types, compilation, and small compiled arithmetic. Nothing here knows of filters or robots."""
