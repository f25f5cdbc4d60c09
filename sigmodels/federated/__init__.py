"""Federated training of the matcher with Flower. Only this package imports Flower."""

import logging

from sigmodels.telemetry import disable_telemetry

with disable_telemetry():  # Flower reads its opt-out once, when this module is imported.
    import flwr.supercore.telemetry  # noqa: F401

# Flower has its own handler, and ZenML's root handler would repeat each record at any level.
logging.getLogger("flwr").propagate = False
