"""Reproductions of three papers, under their own protocols and under corrected ones."""
