"""Studies and sweeps, their tables and plots, and searches for settings."""
