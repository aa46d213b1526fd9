"""A bundle's verifier that knows only docs/reference/format.md and the standard library.

python -I outsider.py BUNDLE VERIFIER_KEY
"""

import json
import sys
from base64 import b64decode
from hashlib import sha256, sha512
from zipfile import ZipFile

TIERS = ["public", "shared", "all"]
# The standard library has no Ed25519: this is the arithmetic of RFC 8032, section 5.1.
P = 2**255 - 19
D = -121665 * pow(121666, -1, P) % P


def point(data):
    odd, y = divmod(int.from_bytes(data, "little"), 2**255)
    square = (y * y - 1) * pow(D * y * y + 1, -1, P) % P
    x = pow(square, (P + 3) // 8, P)
    x = x if x * x % P == square else x * pow(2, (P - 1) // 4, P) % P
    return x if x % 2 == odd else P - x, y


def add(a, b):
    t = D * a[0] * b[0] * a[1] * b[1]
    x, y = a[0] * b[1] + a[1] * b[0], a[1] * b[1] + a[0] * b[0]
    return x * pow(1 + t, -1, P) % P, y * pow(1 - t, -1, P) % P


def times(n, a):
    return add(times(n // 2, add(a, a)), a if n % 2 else (0, 1)) if n else (0, 1)


def signed(public, message, signature):
    base = point((4 * pow(5, -1, P) % P).to_bytes(32, "little"))
    s = int.from_bytes(signature[32:], "little")
    k = int.from_bytes(sha512(signature[:32] + public + message).digest(), "little")
    return times(s, base) == add(point(signature[:32]), times(k, point(public)))


def tree(leaves):
    if len(leaves) == 1:
        if leaves[0].startswith(b'{"hidden":"'):
            return bytes.fromhex(json.loads(leaves[0])["hidden"])
        return sha256(b"\0" + leaves[0]).digest()
    k = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\1" + tree(leaves[:k]) + tree(leaves[k:])).digest()


def used(events, runs):
    for event in events:
        data, parties = event["data"], []
        if event["type"] == "runs.restated" and {r["run"] for r in data["runs"]} & set(runs):
            yield f"rules/{data['rules']}", 1
        if event["stream"] not in [f"run/{run}" for run in runs]:
            continue
        plan = next(e["data"] for e in events if e["stream"] == event["stream"])
        battery = f"battery/{plan['battery']}"
        if event["type"] == "run.planned":
            parties = [data["subject"]]
            yield f"rules/{data['rules']}", 1
            yield from (("names", edition) for edition in data.get("names", []))
        elif event["type"] == "episodes.planned":
            yield from ((battery, episode.get("edition")) for episode in data["episodes"])
        elif event["type"] == "panel.convened":
            parties = data["judges"] + data["reserve"]
            yield battery, data.get("rubric")
        yield from ((f"model/{party['name']}", party.get("edition")) for party in parties)


def is_whole(events, runs):
    """Whether a narrowed bundle shows its runs without gaps, and all that they use."""
    shown = {(e["stream"], e["seq"]) for e in events}
    own = [e for e in events if e["stream"].startswith("run/")]
    needed = {(f"run/{run}", 1) for run in runs}
    needed |= {(e["stream"], e["seq"] - 1) for e in own if e["seq"] > 1}
    needed |= {(stream, seq) for stream, seq in used(events, runs) if seq is not None}
    plans = [e for e in own if e["type"] == "episodes.planned"]
    ended = {e["stream"] for e in own if e["type"] == "episode.finished"}
    for stream in (e["stream"] for e in own if e["type"] == "run.finished"):
        parts = (e["data"]["episodes"] for e in plans if e["stream"] == stream)
        if not {f"{stream}/{n}" for n in range(sum(map(len, parts)))} <= ended:
            return False
    return needed <= shown


def about_others(event, manifest):
    data, runs = event["data"], manifest["runs"]
    if event["type"] == "runs.restated":
        return not {moved["run"] for moved in data["runs"]} <= set(runs)
    if event["type"] == "runs.replaced":
        return not {*data["old"], *data["new"]} <= set(runs)
    return event["type"] == "pieces.erased" and not event["stream"].startswith("run/")


def expected(events, manifest):
    runs = manifest["runs"]
    editions = set(used(events, runs or []))
    erased = {e["stream"]: e["seq"] for e in events if e["type"] == "content.erased"}
    named = [e for e in events if e["type"] == "pieces.erased"]
    gone = {(e["stream"], p["seq"], p["name"]) for e in named for p in e["data"]["pieces"]}
    for event in events:
        position, stream, seq = event["position"], event["stream"], event["seq"]
        if position in manifest.get("withheld", []) and event["type"] != "rules.adopted":
            continue
        if manifest.get("narrowed") and about_others(event, manifest):
            continue
        own = runs is None or any(f"{stream}/".startswith(f"run/{run}/") for run in runs)
        kept = (own or (stream, seq) in editions) and seq >= erased.get(stream, 0)
        for name, piece in sorted(event.get("content", {}).items()):
            tier, digest = piece.split(":")
            if (stream, seq, name) in gone:
                continue
            if tier == "public" or (
                kept and TIERS.index(tier) <= TIERS.index(manifest["disclose"])
            ):
                yield position, name, digest


def found(lines):
    for line in lines:
        piece, value = json.loads(line), line.split(b',"value":', 1)[1][:-1]
        digest = sha256(bytes.fromhex(piece["salt"]) + value).hexdigest()
        yield piece["position"], piece["name"], digest if len(piece["salt"]) == 64 else None


def verify(path, key):
    with ZipFile(path) as bundle:
        names = ["checkpoint", "content.jsonl", "leaves.jsonl", "manifest.json"]
        assert sorted(bundle.namelist()) == names, "members"
        note, content, leaves, manifest = map(bundle.read, names)
    manifest, leaves = json.loads(manifest), leaves.splitlines()
    assert manifest["format"] in (1, 2), "format"
    name, id, public = key.split("+", 2)
    text, signatures = note.decode().split("\n\n")
    marks = [b64decode(s.split()[2]) for s in signatures.splitlines() if s.split()[1] == name]
    public, message = b64decode(public)[1:], f"{text}\n".encode()
    assert any(m[:4].hex() == id and signed(public, message, m[4:]) for m in marks), "signature"
    origin, size, root = text.split("\n")
    assert (int(size), b64decode(root)) == (len(leaves), tree(leaves)), "root"
    events = [json.loads(leaf) | {"position": at} for at, leaf in enumerate(leaves, 1)]
    assert origin == f"evalledger/{events[0]['data']['id']}", "origin"
    if manifest.get("narrowed"):
        events = [event for event in events if "hidden" not in event]
        assert is_whole(events, manifest["runs"]), "gaps"
    assert list(found(content.splitlines())) == list(expected(events, manifest)), "content"
    return len(leaves)


if __name__ == "__main__":
    print(verify(*sys.argv[1:]))
