"""Persistent storage: the workspace, blobs, images and the lineage index."""
