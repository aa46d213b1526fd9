"""The least that any check of a ledger does: read, parse, decompress and hash every row.

Usage: bare_verify.py LEDGER
"""

import json
import sqlite3
import sys
import zlib
from hashlib import sha256


def main(path: str) -> None:
    database, events = sqlite3.connect(path), 0
    for (leaf,) in database.execute("SELECT leaf FROM events ORDER BY position"):
        json.loads(leaf)
        sha256(b"\x00" + leaf).digest()
        events += 1
    for salt, packed in database.execute("SELECT salt, packed FROM content"):
        sha256(salt + zlib.decompress(packed)).digest()
    print(f"{events:,} events")


if __name__ == "__main__":
    main(sys.argv[1])
