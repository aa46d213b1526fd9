"""`evalledger view` in a process of its own, and its tables as a program reads them."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from html.parser import HTMLParser
from math import inf

import httpx
from starlette.testclient import TestClient

from evalledger.cli.verification import Held
from evalledger.cli.viewer.site import site
from evalledger.cli.viewer.source import open_source


@contextmanager
def serve(ledger, *flags, **env):
    """Gives a client for the viewer, which must stop cleanly and without a traceback."""
    command = [sys.executable, "-m", "evalledger.cli", "view", "--port", "0", "--ledger", ledger]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, *flags], env=os.environ | env, **pipes) as server:
        try:
            url = server.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:"), server.stderr.read()
            options = {"trust_env": False, "follow_redirects": True, "timeout": 60}
            with httpx.Client(base_url=url.partition("?")[0], **options) as client:
                client.printed = url
                client.get(url.replace("/?", "/icon.svg?"))  # For the cookie.
                yield client
        finally:
            server.terminate()
            _, said = server.communicate(timeout=30)
    assert (server.returncode, "Traceback" in said) == (0, False), said


@contextmanager
def in_process(ledger, checkpoints=None, key=None, witnesses=None):
    """The same in this process, for a test that patches it."""
    with open_source(str(ledger), Held.read(checkpoints, key, witnesses)) as source:
        client = TestClient(site(source, "t"), "http://127.0.0.1")
        client.get("/icon.svg?token=t")
        yield client


def until(condition, seconds=120):
    """Waits for a condition, and gives its value."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def checked(client):
    """Waits for the verification and the audit of the record as it stands, and gives the state."""

    def state():
        found = client.get("/status").json()
        return found["tag"].endswith("current audited") and found["state"]

    return until(state)


class Html(HTMLParser):
    """`tables` has each table's rows: by column, the exact value and the link around it."""

    def __init__(self, text):
        super().__init__()
        self.tables, self.links, self.next = {}, [], None
        self._rows = self._table = self._href = None
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        has = dict(attributes)
        if tag == "table":
            self._table = self.tables.setdefault(has["data-table"], [])
        elif tag == "tbody":
            self._rows = self._table
        elif tag == "tr" and self._rows is not None:
            self._rows.append({})
        elif tag == "a":
            self._href = has["href"]
            self.links.append(self._href)
            self.next = self._href if has.get("rel") == "next" else self.next
        elif "data-column" in has and self._rows:
            self._rows[-1][has["data-column"]] = has["data-value"], self._href

    def handle_endtag(self, tag):
        if tag == "tbody":
            self._rows = None
        elif tag == "a":
            self._href = None


def get(client, url):
    response = client.get(url)
    assert response.status_code == 200, (url, response.text)
    return Html(response.text)


def rows(client, url, table, most=inf):
    """Those of every page, until there are `most`."""
    found = []
    while url and len(found) < most:
        page = get(client, url)
        found += page.tables.get(table, [])
        url = page.next
    return found


def numbers(found, column):
    return [float(row[column][0]) if row[column][0] else None for row in found]
