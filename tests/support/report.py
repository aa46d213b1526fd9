"""The report as a program reads it."""

import json
from html.parser import HTMLParser

EMPTY_TAGS = {"meta", "link", "wbr"}


class Page(HTMLParser):
    """Each figure with the row that it names, and each section's text."""

    def __init__(self, path):
        super().__init__()
        self.html, self.figures, self._open = path.read_text("utf-8"), [], []
        self._pieces, self.ids, self.links = {}, [], []
        self.feed(self.html)
        self.text = {section: "".join(pieces) for section, pieces in self._pieces.items()}
        assert len(set(self.ids)) == len(self.ids)
        assert {link.removeprefix("#") for link in self.links} <= set(self.ids)

    def handle_starttag(self, tag, attrs):
        if tag not in EMPTY_TAGS:
            self._open.append((tag, dict(attrs)))
        own = dict(attrs)
        self.ids += [own["id"]] if "id" in own else []
        self.links += [own["href"]] if tag == "a" else []
        if "data-value" in own:
            row = next(a for _, a in reversed(self._open) if "data-key" in a)
            key = json.loads(row["data-key"])
            self.figures.append([row["data-table"], key, own["data-column"], own["data-value"], ""])

    def handle_endtag(self, tag):
        assert self._open.pop()[0] == tag

    def handle_data(self, data):
        if self._open and "data-value" in self._open[-1][1]:
            self.figures[-1][-1] = data
        for tag, attrs in self._open:
            if tag in ("section", "div") and "id" in attrs:
                self._pieces.setdefault(attrs["id"], []).append(data)

    def values(self, table, column):
        return [float(f[3]) for f in self.figures if (f[0], f[2]) == (table, column)]


def report(lab, *flags, status=0):
    lab("report", lab.folder / "r.html", *flags, status=status)
    return Page(lab.folder / "r.html")
