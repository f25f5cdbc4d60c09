"""The writer-conditional denoising diffusion model."""
