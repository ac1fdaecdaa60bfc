"""How the base moves between measurements: by its wheels, by its scans, or by both."""
