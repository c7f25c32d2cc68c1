"""Errors, files, progress, extras and the base of all settings."""
