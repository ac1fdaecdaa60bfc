"""Every parameter: its description, its validation and its reference page."""
