"""What the pipeline says of itself: the status, diagnostics and dropped messages."""
