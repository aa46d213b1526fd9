"""Stands for the viewer's check of a very large ledger: it reads until it is ended."""

import os
from multiprocessing.connection import Connection
from pathlib import Path

from evalledger.ledger.open import open_snapshot

if __name__ == "__main__":
    viewer = Connection(0)
    location, _, _ = viewer.recv()
    with open_snapshot(location):
        Path(f"{location}.reader.{os.getpid()}").touch()
        viewer.poll(None)
