"""The scorer of DMHANT+: what the remembered cascades and the friendship graph say about each candidate."""
