"""Model selection: among training variants, for promotion, and in a CI gate."""
