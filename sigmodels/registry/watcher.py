"""A served model that follows its alias."""

import logging
import threading
import time

from sigmodels.errors import InkproofError
from sigmodels.registry.lookup import load_located_model, locate_model
from sigmodels.registry.model_store import ModelStore
from sigmodels.registry.names import redact_credentials

logger = logging.getLogger("inkproof")


class ChampionWatcher:
    """`model` is replaced atomically, and only by a model that has loaded completely."""

    def __init__(self, name: str | None, model_store: ModelStore) -> None:
        self._name = name
        self._model_store = model_store
        self._location = locate_model(name, model_store)
        self.model = load_located_model(self._location, name, model_store)
        self.last_error: str | None = None

    def refresh_model(self) -> None:
        """Load the model that the name now resolves to. On any error, keep the current one."""
        store = self._model_store
        try:
            location = locate_model(self._name, store)
            if location is None and self._location and not store.is_rolled_back_to_starter():
                raise InkproofError("The registry has lost its champion.")
            if location != self._location:
                self.model = load_located_model(location, self._name, store)
                self._location = location
                logger.info("Now serving %s.", self.model.name)
            self.last_error = None
        except Exception as error:
            message = redact_credentials(str(error))
            if message != self.last_error:
                logger.warning("Keeping %s: %s", self.model.name, message)
            self.last_error = message

    def start_polling(self, interval_seconds: float) -> None:
        def poll_forever() -> None:
            while True:
                time.sleep(interval_seconds)
                self.refresh_model()

        threading.Thread(target=poll_forever, daemon=True).start()
