"""Human-readable output: the run report, the model card, explanations and CI files."""
