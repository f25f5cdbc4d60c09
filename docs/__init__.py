"""The scripts that write the reference pages and draw the pictures."""
