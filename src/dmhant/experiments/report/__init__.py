"""A study's results as tables, plots and verdicts."""
