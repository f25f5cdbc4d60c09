"""Copy detection: whether two images show the same act of signing.

`retrieval` shortlists candidates by hashing, `keypoint_matching` ranks them, `registration` aligns
the best by non-rigid ICP, and `detector` classifies the residuals. `fitting` trains that
classifier, and is not imported when verifying.
"""
