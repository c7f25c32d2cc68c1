"""Readers: from files, tables and lists to cascades and edges as they were given."""
