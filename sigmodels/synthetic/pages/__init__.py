"""Synthetic letters, forms, specimen cards and cheques, to train the segmenter on."""
