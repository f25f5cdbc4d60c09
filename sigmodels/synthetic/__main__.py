"""Write a data set of synthetic writers' signatures."""

import argparse
from pathlib import Path

from sigmodels.synthetic.writers import write_dataset

parser = argparse.ArgumentParser("python -m sigmodels.synthetic", description=__doc__)
parser.add_argument("directory", type=Path, help="A directory that does not exist yet.")
for name, count in ("writers", 30), ("genuine", 12), ("forged", 9):
    parser.add_argument(f"--{name}", type=int, default=count)
arguments = parser.parse_args()
if arguments.directory.exists():
    parser.error(f"{arguments.directory} exists already.")
write_dataset(**vars(arguments))
