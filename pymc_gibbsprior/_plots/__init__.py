"""Figures, and the bridge to pymc-bart's."""
