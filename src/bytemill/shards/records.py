"""Removing what bytemill wrote into a folder of shards, and nothing else."""

from bytemill.storage import places
from bytemill.storage.names import KEPT, MANIFEST, WORK
from bytemill.storage.places import Place
from bytemill.storage.record import recorded_files as recorded_files
from bytemill.storage.record import unfinished_jobs as unfinished_jobs


def remove_output(folder: Place) -> None:
    """Remove the recorded files. The records go last, so that a removal that is stopped can be finished."""
    for name in sorted(recorded_files(folder), key=lambda name: name == MANIFEST):
        places.remove_file(folder / name)
    places.remove_empty_folder(folder / KEPT)
    remove_work(folder)


def remove_work(folder: Place) -> None:
    for work in unfinished_jobs(folder):
        places.remove_tree(work)
    places.remove_empty_folder(folder / WORK)
