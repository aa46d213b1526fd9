"""A harness that starts at once: `plain_script.py PROMPT…` asks each, and writes `out/log.csv`.

It tries a failed call once more. WORD is what a right answer contains.
"""

import csv
import json
import os
import sys
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit

BASE = urlsplit(os.environ["OPENAI_BASE_URL"])


def ask(prompt, tries=2):
    body = {"model": "m", "messages": [{"role": "user", "content": prompt}]}
    connection = HTTPConnection(BASE.netloc)
    try:
        connection.request("POST", f"{BASE.path}/chat/completions", json.dumps(body))
        return json.load(connection.getresponse())["choices"][0]["message"]["content"]
    except (HTTPException, KeyError):
        return ask(prompt, tries - 1) if tries > 1 else ""


rows = [("item", "prompt", "response", "score")]
for item, prompt in enumerate(sys.argv[1:]):
    answer = ask(prompt)
    rows.append((item, prompt, answer, int(os.environ.get("WORD", "heads") in answer)))
Path("out").mkdir(exist_ok=True)
with Path("out/log.csv").open("w", newline="") as file:
    csv.writer(file).writerows(rows)
Path("summary.csv").write_text(f"item,score\nall,{sum(row[3] for row in rows[1:])}\n")
