"""Maps, and what is prepared from them."""
