"""The client and its methods, with one module for each topic."""
