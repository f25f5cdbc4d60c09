"""The state that the routes share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from fastapi import UploadFile

from inkproof import Client
from inkproof.api.serving import ChampionWatcher, Document, count_pixels
from inkproof.service.access import AccessPolicy
from inkproof.service.scheduler import Scheduler

Result = TypeVar("Result")
RETAINED_FRACTION = 1 / 6
"""The memory of a file's grey crops, as a fraction of the memory that decoding it takes."""
MAX_FILE_NAME_LENGTH = 200


@dataclass(frozen=True)
class Backend:
    client: Client
    watcher: ChampionWatcher
    access: AccessPolicy
    scheduler: Scheduler

    async def process_uploads(
        self,
        files: list[UploadFile],
        page: int | None,
        function: Callable[[list[Document]], Result],
    ) -> Result:
        """Call `function` with `files` on a worker. `page` selects within the first file."""

        def read_and_process() -> Result:
            documents = []
            pixel_counts = []
            for index, file in enumerate(files):
                content = file.file.read()
                name = "".join(filter(str.isprintable, file.filename or "")) or "A file"
                name = name[-MAX_FILE_NAME_LENGTH:]
                documents.append(
                    Document(name, content, reserve_pixels=self.scheduler.reserve_pixels)
                )
                pixel_counts.append(count_pixels(content, None if index else page))
            *others, largest = sorted(pixel_counts)
            self.scheduler.require_within_budget(largest + round(RETAINED_FRACTION * sum(others)))
            return function(documents)

        return await self.scheduler.run_request(read_and_process)
