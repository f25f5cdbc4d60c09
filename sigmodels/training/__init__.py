"""The resumable training loop that all networks share."""
