"""The networks that detect signatures and remove print. Only their training needs PyTorch."""
