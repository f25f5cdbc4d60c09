"""Reading documents and extracting the signatures on their pages, without PyTorch."""
