"""Snapshots, so that tests which modify an expensive workspace can share it."""

import shutil


def create_snapshot(directory):
    """Return a function that restores `directory` in place. ZenML's cache depends on its path."""
    saved = shutil.copytree(
        directory, directory.with_name(f"{directory.name}-saved"), symlinks=True
    )

    def restore_snapshot():
        shutil.rmtree(directory)
        shutil.copytree(saved, directory, symlinks=True)

    return restore_snapshot
