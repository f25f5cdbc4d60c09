"""A workspace with enrolled synthetic writers, used through the public Python API."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PIL import Image

import inkproof
from tests.support.signatures import encode_image, make_scan


@dataclass
class WorkspaceClient:
    """Every public function of `inkproof`, bound to one workspace."""

    workspace: Path

    def __getattr__(self, name):
        return partial(getattr(inkproof, name), workspace=self.workspace)

    def enrol_writer(self, signer="ada", writer=1):
        self.enrol(signer, [encode_image(make_scan(writer, number)) for number in range(1, 6)])
        return self

    def verify_sample(self, number, label="genuine", signer="ada", writer=1, **options):
        return self.verify(encode_image(make_scan(writer, number, label)), signer=signer, **options)

    def execute_sql(self, statement, *values):
        with closing(sqlite3.connect(self.workspace / "signers.db")) as connection, connection:
            return connection.execute(statement, values).fetchall()

    def age_decisions(self, minutes):
        """Move every recorded decision `minutes` into the past."""
        self.execute_sql(
            "update decisions set time = datetime(substr(time, 1, 19), ?) || substr(time, 20)",
            f"-{minutes} minutes",
        )


def encode_pages(*scans):
    """Return a TIFF file with one page for each scan."""
    first, *others = map(Image.fromarray, scans)
    return encode_image(first, "TIFF", save_all=True, append_images=others)
