"""Localizing in six degrees of freedom, in a point-cloud map."""
