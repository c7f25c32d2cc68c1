"""A run's report: one HTML page in plain words and pictures."""
