"""The pipeline graphs, their configuration and the stack they run on."""
