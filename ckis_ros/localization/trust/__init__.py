"""Whether the pose can be driven on. It sees only masses and likelihood ratios."""
