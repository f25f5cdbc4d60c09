"""The steps of the paper reproductions."""
