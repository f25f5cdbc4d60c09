"""ZenML steps: each unpacks its inputs, calls the library and logs."""
