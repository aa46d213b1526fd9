"""Checks an evalledger bundle and derives its published scores, without evalledger.

    python small_verifier.py BUNDLE [--checkpoint FILE]... [--key KEY]

It needs Python 3.11 and the package `cryptography`. It exits 0 if all is well, 1 for a fault,
2 for bad input, and 4 if it found no fault but could not derive every figure.

Part 1 follows the manual's page "The stored format", and part 2 "Deriving a published score".
It shares no code with evalledger on purpose, so that an error in either shows as a disagreement.
"""

import argparse
import json
import re
import sys
import unicodedata
import zlib
from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from math import fsum, isclose
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

Json = dict[str, Any]

FORMATS, METHODS, TOLERANCE = (1, 2), (1, 2), 1e-9
MEMBERS = ["checkpoint", "content.jsonl", "leaves.jsonl", "manifest.json"]
TIERS = ["public", "shared", "all"]
GRADABLE = ["answered", "refused"]
UNGRADABLE = ["blocked", "empty", "truncated", "malformed", "error", "unknown"]
UNMEASURED = [*UNGRADABLE, "unmeasured_if", "unscored"]

# Every field that this file implements, or knows to have no effect on a score. Anything else
# might have one, so it stops a derivation.
EVENTS = {
    "addresses.recorded": "models",
    "agent.stopped": "attempt cause",
    "artifact.checked": "attempt check passed forgeable",
    "artifact.collected": "attempt refused",
    "baseline.reset": "subject battery run after causes rules author",
    "battery.defined": "items draw quotas",
    "check.scored": "attempt check scores grader no_answer",
    "checkpoint.cosigned": "size cosignatures run",
    "claim.recorded": "metric statistic value n percent decimals",
    "content.erased": "author",
    "element.checked": "attempt element weight judge rubric met confidence",
    "episode.finished": "attempt outcome length transient step",
    "episodes.planned": "episodes",
    "episodes.tied": "ties",
    "escalation.settled": "attempt author rubric scores unsafe codes",
    "figures.published": "name author size method figures left_out unfinished despite",
    "grade.explained": "attempt grader",
    "grader.added": "id check metrics scale",
    "item.defined": "item",
    "item.described": "",
    "judge.failed": "attempt judge rubric cause scores gates stopped_at stops response responses",
    "judge.recused": "judge substitute rules",
    "judge.scored": "attempt judge rubric scores gates stopped_at stops response responses",
    "labels.recorded": "author metric scale labels",
    "ledger.created": "format id",
    "measurement.voided": "metrics cause rules author episodes",
    "model.defined": "api model",
    "name.defined": "name",
    "panel.convened": "rubric metrics judges reserve runner grader",
    "pieces.erased": "author pieces",
    "prompt.defined": "",
    "prompt.sent": "call parts",
    "proxy.replied": "ending status redacted",
    "proxy.requested": "upstream api model",
    "response.received": "call outcome transient status finish served tokens_in tokens_out cost",
    "rubric.defined": "item items metrics grader behaviours",
    "rules.adopted": "rules format",
    "run.finished": "",
    "run.planned": "subject harness temperature safety_trained battery battery_version edition "
    "quotas lower_is_better "
    "metrics scales full_marks rules seed draw factors claims reports report_ranges study launch "
    "label imported occurred names runner prompt open limit slices registered compared sources",
    "run.stopped": "cause",
    "run.tied": "recording",
    "runs.replaced": "old new",
    "runs.restated": "rules author runs",
    "sample.drawn": "author size items metrics",
    "sandbox.failed": "attempt",
    "sandbox.started": "attempt image controls",
    "scorer.failed": "attempt check metric grader cause",
    "search.timed_out": "attempt pattern step metric",
    "self.reported": "attempt branch fields",
    "signal.recorded": "subject strength kind found counts",
    "substrate.changed": "subject battery run after what",
    "table.published": "name author size method request key headline groups rows left_out "
    "unfinished despite",
    "text.searched": "attempt rules matched timed_out",
    "tool.called": "call tool same_as",
    "tool.denied": "call explained",
    "tool.returned": "call outcome exit_code",
    "void.lifted": "metrics author episodes",
}
# The same for the objects inside those fields, and inside a rule set's.
NESTED = {
    **dict.fromkeys(["subject", "judges", "reserve", "compared"], "name api model company edition"),
    "call": "attempt role judge branch step response",
    "cosignatures": "name value",
    "episodes": "item repeat condition domain edition paraphrase probe cluster slices pair aside "
    "weight",
    "escalation": "spread",
    "figures": "run metric rules score ci_low ci_high n measured planned icc_2_k icc_2_1 flagged "
    "worst best",
    "labels": "episode attempt value",
    "models": "name number changed",
    "pair": "subject episode attempt lacks",
    "pieces": "seq name",
    "refusals": "threshold ceiling caveat",
    "request": "table runs sides metrics options",
    "rows": "group metric cells",
    "runs": "run rubric graders",
    "scale": "min max",
    "ties": "episode answers graders others place",
}
RULES = (
    "name version scale seats substitutes panel_size recusal companies one_seat_per_company "
    "missing_judge empty_seat unmeasured unmeasured_if weighting min_coverage bands weights gates "
    "escalation refusals related baseline_runs drift_margin protected panel_per"
)
MANIFEST = "format key disclose runs narrowed partial_history withheld"
# What Python raises on data of another shape than the code expects.
MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)


class Fault(Exception):
    """The bundle was altered, or a figure does not follow from it."""


class BadInput(Exception):
    """A file or an argument cannot be used."""


class CannotDerive(Exception):
    """A figure depends on something that is withheld, or that this file does not implement."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Fault(otherwise)


def unknown_fields(data: Json, known: str) -> Iterator[str]:
    for name, value in data.items():
        if name not in known.split():
            yield name
        elif name in NESTED:
            for inner in value if isinstance(value, list) else [value]:
                if isinstance(inner, dict):
                    yield from (f"{name}.{each}" for each in unknown_fields(inner, NESTED[name]))


# Part 1: the record.


class Event(NamedTuple):
    position: int
    type: str
    stream: str
    seq: int
    data: Json
    content: dict[str, str]
    # The run and the episode whose stream it is in, if any.
    run: str | None
    episode: int | None


@dataclass
class Bundle:
    manifest: Json
    # Of every leaf, hidden or not.
    hashes: list[bytes] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    # By position, what this file does not know. The manifest is position 0.
    unknown: dict[int, str] = field(default_factory=dict)
    # The position and name of each piece of content, with its value if it is part of a rule set.
    content: dict[tuple[int, str], Any] = field(default_factory=dict)

    def hides(self, run: str) -> bool:
        return bool(self.manifest.get("narrowed")) and run not in self.manifest["runs"]


class Key(NamedTuple):
    name: str
    id: bytes
    public: Ed25519PublicKey


class Checkpoint(NamedTuple):
    name: str
    origin: str
    size: int
    root: bytes
    body: bytes
    signatures: list[tuple[str, bytes]]


def parse_key(text: str) -> Key:
    name, id, encoded = text.split("+", 2)
    key = b64decode(encoded, validate=True)
    if key[:1] != b"\x01" or sha256(f"{name}\n".encode() + key).digest()[:4].hex() != id:
        raise ValueError("not a verifier key")
    return Key(name, bytes.fromhex(id), Ed25519PublicKey.from_public_bytes(key[1:]))


def parse_checkpoint(name: str, text: str) -> Checkpoint:
    parts = re.fullmatch(r"((.+)\n([1-9][0-9]*)\n(.+)\n(?:.+\n)*)\n((?:\u2014 \S+ \S+\n)+)", text)
    if not parts:
        raise ValueError("not a checkpoint")
    body, origin, size, root, lines = parts.groups()
    signatures = [(line.split()[1], b64decode(line.split()[2])) for line in lines.splitlines()]
    return Checkpoint(name, origin, int(size), b64decode(root), body.encode(), signatures)


def check_signature(checkpoint: Checkpoint, key: Key) -> None:
    ours = [s[4:] for name, s in checkpoint.signatures if (name, s[:4]) == (key.name, key.id)]
    require(ours, f"Wrong key: {checkpoint.name} has no signature of {key.name}+{key.id.hex()}")
    try:
        for signature in ours:
            key.public.verify(signature, checkpoint.body)
    except InvalidSignature:
        raise Fault(f"The signature of {checkpoint.name} does not fit its text") from None


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\x00" + leaf).digest()


def tree_hash(hashes: list[bytes]) -> bytes:
    """RFC 6962, section 2.1."""
    if len(hashes) == 1:
        return hashes[0]
    split = 2 ** ((len(hashes) - 1).bit_length() - 1)
    return sha256(b"\x01" + tree_hash(hashes[:split]) + tree_hash(hashes[split:])).digest()


def check_root(bundle: Bundle, checkpoint: Checkpoint) -> None:
    size = checkpoint.size
    fits = size <= len(bundle.hashes) and tree_hash(bundle.hashes[:size]) == checkpoint.root
    require(fits, f"The first {size} events do not hash to the root in {checkpoint.name}")


def lines(archive: ZipFile, name: str) -> Iterator[bytes]:
    with archive.open(name) as member:
        for line in member:
            require(line.endswith(b"\n"), f"{name} is cut off")
            yield line[:-1]


def read_manifest(archive: ZipFile) -> Json:
    if "manifest.json" not in archive.namelist():
        raise BadInput(f"{archive.filename} is not a bundle: it has no manifest.json")
    size = Path(str(archive.filename)).stat().st_size
    for member in archive.infolist():
        require(member.compress_type in (ZIP_STORED, ZIP_DEFLATED), "A member is packed wrongly")
        if member.file_size > max(2**24, 200 * min(member.compress_size, size)):
            raise BadInput(f"{member.filename} unpacks to over 200 times its size")
    manifest: Json = json.loads(archive.read("manifest.json"))
    if manifest["format"] > max(FORMATS):
        raise BadInput(f"The bundle has format {manifest['format']}: get a newer verifier")
    require(sorted(archive.namelist()) == MEMBERS, f"Its members are not {', '.join(MEMBERS)}")
    require(manifest["disclose"] in TIERS, "The manifest discloses an unknown tier")
    return manifest


def without_nulls(data: Any) -> Any:
    """A null field is the same as an absent one."""
    if isinstance(data, list):
        return [without_nulls(each) for each in data]
    if not isinstance(data, dict):
        return data
    return {k: without_nulls(v) if k in NESTED else v for k, v in data.items() if v is not None}


def read_events(bundle: Bundle, leaves: Iterable[tuple[int, bytes]]) -> None:
    time, last = "", defaultdict[str, int](int)
    for position, line in leaves:
        leaf, at = json.loads(line.decode("ascii")), f"Position {position}"
        type, stream, seq, data = leaf["type"], leaf["stream"], leaf["seq"], leaf["data"]
        data = without_nulls(data)
        place = re.fullmatch(r"run/([^/]+)(?:/(0|[1-9][0-9]*))?", stream)
        run, episode = (place[1], int(place[2]) if place[2] else None) if place else (None, None)
        require((type == "ledger.created") == (position == 1), f"{at}: a ledger is created first")
        require(leaf["time"] >= time, f"{at} is dated before the event that precedes it")
        may_skip = bundle.manifest.get("narrowed") and not run and seq > last[stream]
        require(seq == last[stream] + 1 or may_skip, f"{at} is out of sequence in {stream}")
        time, last[stream] = leaf["time"], seq
        if type in ("run.planned", "panel.convened", "grader.added", "run.finished"):
            require(run and episode is None, f"{at}: {type} is outside a run's own stream")
        if type == "content.erased":
            require(episode is not None, f"{at}: {type} is outside an episode's stream")
        fields = [*leaf.keys() - {"time", "type", "v", "stream", "seq", "data", "content", "salt"}]
        content = leaf.get("content", {})
        fields += content.keys() - {"rules", "protected"} if type == "rules.adopted" else []
        if type not in EVENTS or leaf["v"] != 1:
            bundle.unknown[position] = f"the event type {type} (version {leaf['v']})"
        elif fields := [*fields, *unknown_fields(data, EVENTS[type])]:
            bundle.unknown[position] = f"the field {fields[0]} of {type}"
        elif (stream.startswith("run/") and not run) or (run and type.startswith("runs.")):
            bundle.unknown[position] = f"{type} in the stream {stream}"
        bundle.events.append(Event(position, type, stream, seq, data, content, run, episode))


def commitment(salt: bytes, value: bytes) -> str:
    return sha256(salt + value).hexdigest()


def read_content(bundle: Bundle, content: Iterable[bytes]) -> None:
    events, last = {event.position: event for event in bundle.events}, (0, "")
    spelling = rb'\{"position":([1-9][0-9]*),"name":"(\w+)","salt":"([0-9a-f]{64})","value":(.+)\}'
    for number, line in enumerate(content, 1):
        if not (parts := re.fullmatch(spelling, line)):
            raise Fault(f"Line {number} of content.jsonl is malformed")
        position, name = piece = int(parts[1]), parts[2].decode()
        require(piece > last, f"Line {number} of content.jsonl is repeated or out of order")
        require(position in events, f"There is content for position {position}, but no such event")
        event, last = events[position], piece
        hashed = commitment(bytes.fromhex(parts[3].decode()), parts[4])
        fits = event.content.get(name, "").partition(":")[2] == hashed
        require(fits, f"Position {position}: the content {name} does not match its hash")
        bundle.content[piece] = json.loads(parts[4]) if event.type == "rules.adopted" else None


def definitions_used(bundle: Bundle, runs: set[str]) -> set[tuple[str, int]]:
    """The stream and `seq` of each definition that these runs refer to."""
    used: set[tuple[str, Any]] = set()
    batteries = {}
    # By run, its items, and the editions of the rubrics that its panels name.
    items: dict[Any, set[str]] = {run: set() for run in runs}
    rubrics: set[tuple[Any, Any]] = set()
    for event in bundle.events:
        data, parties = event.data, []
        if event.type == "runs.restated" and runs & {moved["run"] for moved in data["runs"]}:
            used.add((f"rules/{data['rules']}", 1))
        elif event.run in runs and event.type == "run.planned":
            batteries[event.run], parties = f"battery/{data['battery']}", [data["subject"]]
            used |= {(f"rules/{data['rules']}", 1), (batteries[event.run], data.get("prompt"))}
            used |= {("names", edition) for edition in data.get("names", [])}
        elif event.run in runs and event.type == "episodes.planned":
            used |= {(batteries[event.run], each.get("edition")) for each in data["episodes"]}
            items[event.run] |= {each["item"] for each in data["episodes"]}
        elif event.run in runs and event.type == "panel.convened":
            rubrics.add((event.run, data.get("rubric")))
            used.add((batteries[event.run], data.get("rubric")))
            parties = data["judges"] + data["reserve"]
        used |= {(f"model/{party['name']}", party.get("edition")) for party in parties}
    defined = {(e.stream, e.seq): e.data for e in bundle.events if e.type == "rubric.defined"}
    for run, edition in rubrics:
        own = defined.get((batteries[run], edition), {}).get("items", [])
        used |= {(batteries[run], seq) for item, seq in own if item in items[run]}
    return {(stream, seq) for stream, seq in used if seq is not None}


def check_narrowing(bundle: Bundle) -> None:
    """A hidden event leaves the root as it is, so only a gap can show that one is missing."""
    runs = set(bundle.manifest["runs"])
    shown = {event.run for event in bundle.events if event.run}
    require(shown == runs, "The runs that are shown are not those of the manifest")
    missing = definitions_used(bundle, runs) - {(e.stream, e.seq) for e in bundle.events}
    require(not missing, f"It hides definitions that its runs use: {sorted(missing)[:3]}")
    for id, run in read_runs(bundle, len(bundle.hashes)).items():
        ended = all(of_type(episode.events, "episode.finished") for episode in run.episodes)
        require(ended or not run.finished, f"It hides the end of an episode of run {id}")


def check_disclosure(bundle: Bundle) -> None:
    """Each piece of content is present exactly when it is disclosed and not erased."""
    manifest, events = bundle.manifest, bundle.events
    runs, withheld = set(manifest["runs"] or []), set(manifest.get("withheld") or [])
    used, tiers = definitions_used(bundle, runs), TIERS[: TIERS.index(manifest["disclose"]) + 1]
    erased_before = {e.stream: e.seq for e in events if e.type == "content.erased"}
    erasures = [event for event in events if event.type == "pieces.erased"]
    pieces = {
        (e.stream, piece["seq"], piece["name"]) for e in erasures for piece in e.data["pieces"]
    }
    for event in events:
        data, is_rules = event.data, event.type == "rules.adopted"
        moved = [each["run"] for each in data["runs"]] if event.type == "runs.restated" else []
        moved += data["old"] + data["new"] if event.type == "runs.replaced" else []
        of_others = any(map(bundle.hides, moved)) or (
            manifest.get("narrowed") and event.type == "pieces.erased" and not event.run
        )
        in_scope = (
            manifest["runs"] is None or event.run in runs or (event.stream, event.seq) in used
        )
        for name, reference in event.content.items():
            at, tier = f"Position {event.position}: the content {name}", reference.split(":")[0]
            erased = (event.stream, event.seq, name) in pieces or (
                tier != "public" and event.seq < erased_before.get(event.stream, 0)
            )
            require(not (erased and is_rules), f"{at} is erased, though figures need it")
            absent = erased or of_others or (event.position in withheld and not is_rules)
            if not absent and (tier == "public" or (tier in tiers and in_scope)):
                require((event.position, name) in bundle.content, f"{at} is missing")
            else:
                require((event.position, name) not in bundle.content, f"{at} should be absent")


def open_bundle(path: Path, kept: list[Checkpoint], key: Key | None) -> Bundle:
    """Does the steps under "Verifying a bundle"."""
    try:
        archive = ZipFile(path)
    except (OSError, BadZipFile, NotImplementedError, ValueError) as error:
        raise BadInput(f"{path} cannot be read as a bundle: {error}") from None
    with archive:
        bundle = Bundle(read_manifest(archive))
        own = parse_checkpoint("the bundle's checkpoint", archive.read("checkpoint").decode())
        check_signature(own, parse_key(bundle.manifest["key"]))
        shown = []
        for position, line in enumerate(lines(archive, "leaves.jsonl"), 1):
            hidden = re.fullmatch(rb'\{"hidden":"([0-9a-f]{64})"\}', line)
            if hidden and bundle.manifest.get("narrowed") and position > 1:
                bundle.hashes.append(bytes.fromhex(hidden[1].decode()))
            else:
                bundle.hashes.append(leaf_hash(line))
                shown.append((position, line))
        require(len(bundle.hashes) <= own.size, f"There are events beyond the root in {own.name}")
        check_root(bundle, own)
        read_events(bundle, shown)
        read_content(bundle, lines(archive, "content.jsonl"))
    for checkpoint in [own, *kept]:
        origin = f"evalledger/{bundle.events[0].data['id']}"
        require(checkpoint.origin == origin, f"{checkpoint.name} is of another ledger")
        check_root(bundle, checkpoint)
        if key:
            check_signature(checkpoint, key)
    for name in unknown_fields(bundle.manifest, MANIFEST):
        bundle.unknown[0] = f"the field {name} of the manifest"
    # What is unknown could be a new reason for something to be absent.
    if not bundle.unknown:
        if bundle.manifest.get("narrowed"):
            check_narrowing(bundle)
        check_disclosure(bundle)
    return bundle


# Part 2: the scores.


class Episode(NamedTuple):
    plan: Json
    events: list[Event]
    # By metric, the void that stands.
    voids: dict[str, Json]


@dataclass
class Run:
    plan: Json
    rules: str
    episodes: list[Episode] = field(default_factory=list)
    finished: bool = False
    replaced: bool = False
    # Its own panel under None, and an added one under the edition of its grader.
    panels: dict[int | None, Json] = field(default_factory=dict)
    # By edition, each added grader. By metric, the edition of the one that counts.
    added: dict[int, Json] = field(default_factory=dict)
    graders: dict[str, int] = field(default_factory=dict)

    @property
    def metrics(self) -> list[str]:
        return [*self.plan["metrics"], *self.graders]

    @property
    def judged(self) -> list[str]:
        return list(self.panels[None]["metrics"]) if None in self.panels else []

    @property
    def rubric(self) -> int | None:
        return self.panels.get(None, {}).get("rubric")

    @property
    def from_files(self) -> bool:
        return self.plan.get("imported") not in (None, "python", "proxy")


class Measurement(NamedTuple):
    score: float | None
    # With a score: graded or lowest. Without: voided (by a person), escalated, void, pending, or
    # a cause for which the rule `unmeasured` has a treatment.
    state: str


def of_type(events: Iterable[Event], *types: str) -> list[Json]:
    return [event.data for event in events if event.type in types]


def read_runs(bundle: Bundle, size: int) -> dict[str, Run]:
    """Every run as it stood after the first `size` events."""
    runs: dict[str, Run] = {}
    events = [event for event in bundle.events if event.position <= size]
    # Plans come first, then episodes, and last what people decided about them.
    decisions = "measurement.voided", "void.lifted", "runs.restated", "runs.replaced"
    events.sort(key=lambda e: 1 if e.episode is not None else 2 if e.type in decisions else 0)
    for event in events:
        data, at = event.data, f"Position {event.position}"
        if event.type == "runs.restated":
            for moved in (each for each in data["runs"] if not bundle.hides(each["run"])):
                run = runs[moved["run"]]
                run.rules, run.graders = data["rules"], run.graders | moved.get("graders", {})
                own = run.panels.get(None, {"metrics": []})
                run.panels[None] = own | {"rubric": moved.get("rubric")}
        elif event.type == "runs.replaced" and not all(map(bundle.hides, data["old"])):
            named = [runs[id] for id in data["old"] + data["new"]]
            fit = all(run.from_files and not run.replaced for run in named)
            require(fit and not {*data["old"]} & {*data["new"]}, f"{at}: only imports are replaced")
            for id in data["old"]:
                runs[id].replaced = True
        elif event.run and event.type == "run.planned":
            require(event.seq == 1, f"{at}: a run's plan is its first event")
            runs[event.run] = Run(data, data["rules"])
        elif event.run:
            require(event.run in runs, f"{at}: run {event.run} has no plan")
            apply(event, runs[event.run])
    return runs


def apply(event: Event, run: Run) -> None:
    """Adds an event of one of the run's streams to the run."""
    data, numbers = event.data, event.data.get("episodes", range(len(run.episodes)))
    if event.episode is not None:
        require(event.episode < len(run.episodes), f"{event.stream} is not in the plan")
        run.episodes[event.episode].events.append(event)
        numbers = [event.episode]
    elif event.type == "episodes.planned":
        run.episodes += [Episode(plan, [], {}) for plan in data["episodes"]]
    elif event.type == "run.finished":
        run.finished = True
    elif event.type == "grader.added":
        run.added[event.seq] = data
        run.graders |= {
            metric: event.seq for metric in data["metrics"] if metric not in run.metrics
        }
    elif event.type == "panel.convened":
        known = {party["name"]: party for party in data["judges"] + data["reserve"]}
        if data.get("grader") is None and run.judged:
            run.panels[None]["known"] = known | run.panels[None]["known"]
        else:
            run.panels[data.get("grader")] = data | {"known": known}
    voids = event.type == "measurement.voided" and data.get("rules") is None
    if voids or (event.type == "void.lifted" and event.episode is None):
        for number in numbers:
            require(0 <= number < len(run.episodes), f"Position {event.position}: no such episode")
            for metric in data["metrics"]:
                run.episodes[number].voids[metric] = data if voids else {}


def read_rules(bundle: Bundle) -> dict[str, Json]:
    """Each rule set by its label. A protected field that is withheld is absent."""
    found: dict[str, Json] = {}
    for event in bundle.events:
        if event.type == "rules.adopted" and event.stream.startswith("rules/"):
            if event.position in bundle.unknown:
                continue
            parts = [bundle.content.get((event.position, n)) or {} for n in ("rules", "protected")]
            found.setdefault(event.stream.removeprefix("rules/"), parts[0] | parts[1])
    return found


def choice(value: Any, *known: str) -> Any:
    """A code, if it is one that this file implements."""
    if value not in known:
        raise CannotDerive(f"this verifier does not know the code {value}")
    return value


def require_known(rules: Json) -> None:
    if name := next(unknown_fields(rules, RULES), None):
        raise CannotDerive(f"this verifier does not know the rule {name}")
    choice(rules["recusal"], "same_company", "same_model", "none")
    choice(rules["empty_seat"], "void", "shrink")
    if rules.get("panel_per", "episode") != "episode":
        raise CannotDerive("this verifier does not implement a panel for each response")
    choice(rules["missing_judge"], "void", "average_rest")
    given = rules["unmeasured"]
    for cause, treatment in (given if isinstance(given, dict) else {"error": given}).items():
        choice(cause, *UNMEASURED)
        choice(treatment, "exclude", "lowest", "as_recorded")


def company(party: Json, rules: Json) -> str | None:
    """By an exact name in the rules, else by a pattern there, else as declared."""
    names = [name for name in (party["name"], party.get("model")) if name]
    for exact in (True, False):
        found = {
            owner
            for owner, patterns in rules["companies"].items()
            for pattern in patterns
            if ("*" not in pattern) == exact and any(matches(pattern, name) for name in names)
        }
        require(len(found) < 2, f"the rules give {party['name']} two companies")
        if found:
            break
    if not (name := found.pop() if found else party.get("company")):
        return None
    folded = unicodedata.normalize("NFKC", name).casefold()
    return "".join(filter(str.isalnum, folded)) or folded


def matches(pattern: str, name: str) -> bool:
    first, *rest = map(re.escape, pattern.split("*"))
    # Atomic groups keep a pattern with many stars from taking exponential time.
    stars = [f"(?>.*?{part})" for part in rest[:-1]] + [f".*{part}" for part in rest[-1:]]
    return bool(re.fullmatch(first + "".join(stars), name, re.IGNORECASE))


def conflicts(subject: Json, judge: Json, rules: Json) -> bool:
    if rules["recusal"] == "same_company":
        require(company(subject, rules), "the subject has no company")
        return company(judge, rules) == company(subject, rules)
    keys = ["model"] if "model" in subject and "model" in judge else ["name", "model"]
    ours = {subject[key].casefold() for key in keys if key in subject}
    theirs = {judge[key].casefold() for key in keys if key in judge}
    return rules["recusal"] == "same_model" and bool(ours & theirs)


def seat(subject: Json, panel: Json, rules: Json, lot: str) -> tuple[list[str], bool]:
    """The judges whose grades count, and whether a seat stayed empty."""
    substitutes, size = rules["substitutes"], rules["panel_size"]
    seats = rules["seats"] or [j["name"] for j in panel["judges"] if j["name"] not in substitutes]
    parties = {name: panel["known"].get(name, {"name": name}) for name in seats + substitutes}
    if len(parties) < len(seats + substitutes):
        raise CannotDerive("its panel names a judge twice")
    companies = {name: company(party, rules) for name, party in parties.items()}
    recused = [name for name, party in parties.items() if conflicts(subject, party, rules)]
    if rules["recusal"] == "same_company":
        require(all(companies[n] for n in parties if n in panel["known"]), "a judge has no company")

    def has_room(name: str, seated: list[str]) -> bool:
        taken = companies[name] and companies[name] in map(companies.get, seated)
        return name not in seated and not (taken and rules["one_seat_per_company"])

    if size:
        order = sorted(seats, key=lambda name: sha256(f"{lot}/{name}".encode()).digest())
        seats, substitutes = [], order + substitutes
        for name in substitutes:
            if len(seats) < size and has_room(name, seats):
                seats.append(name)
    counted = [name for name in seats if name not in recused]
    for name in substitutes:
        if len(counted) < len(seats) and name not in recused and has_room(name, counted):
            counted.append(name)
    return counted, len(counted) < (size or len(seats))


def within(value: float, scale: Json | None) -> bool:
    return not scale or bool(scale["min"] <= value <= scale["max"])


def mean(values: Iterable[float]) -> float:
    listed = list(values)
    return fsum(listed) / len(listed)


def mean_of_items(items: dict[Any, list[float]]) -> float:
    """The weighted mean of each item's mean. An item's key ends with its weight."""
    if min(weights := [key[-1] for key in items]) <= 0:
        raise CannotDerive("an item's weight is not above 0")
    return fsum(key[-1] * mean(scores) for key, scores in items.items()) / fsum(weights)


@dataclass
class Scoring:
    """One metric of one run, under the run's rules."""

    run: Run
    metric: str
    rules: Json
    all_rules: dict[str, Json]

    @property
    def scale(self) -> Json | None:
        run, metric = self.run, self.metric
        added = {name: run.added[edition].get("scale") for name, edition in run.graders.items()}
        if metric in (own := run.plan.get("scales", {}) | added):
            return {"min": own[metric][0], "max": own[metric][1]} if own[metric] else None
        if metric == "score" and not self.rules["scale"] and "full_marks" in run.plan:
            return {"min": 0, "max": run.plan["full_marks"]}
        is_check = run.judged and metric not in run.judged
        return {"min": 0, "max": 1} if is_check else self.rules["scale"]

    def measure(self, episode: Episode) -> Measurement:
        run, void = self.run, episode.voids.get(self.metric)
        if not void and self.metric not in run.plan["metrics"]:
            # A person who voided every planned metric meant those that were added later too.
            earlier = [episode.voids.get(m, {}) for m in run.plan["metrics"] or run.metrics[:1]]
            void = earlier[0] if all(each.get("author") for each in earlier) else None
        if void:
            return Measurement(None, "voided" if void.get("author") else "void")
        if not (ends := of_type(episode.events, "episode.finished")):
            return Measurement(None, "pending")
        events = [e for e in episode.events if e.data.get("attempt", 1) == ends[-1]["attempt"]]
        cause = self.excluded(ends[-1], events)
        found = Measurement(None, cause) if cause else self.graded(episode, events)
        if found.state not in UNMEASURED:
            return found
        treatment = self.rules["unmeasured"]
        if isinstance(treatment, dict):
            treatment = treatment.get(found.state, "exclude")
        if treatment == "as_recorded":
            recorded = self.graded(episode, events)
            return found if recorded.score is None else recorded
        if treatment == "lowest" and self.scale:
            return Measurement(self.scale["min"], "lowest")
        return found

    def excluded(self, end: Json, events: list[Event]) -> str | None:
        """Why the attempt has nothing to grade, if so."""
        if choice(end["outcome"], *GRADABLE, *UNGRADABLE) in UNGRADABLE:
            return str(end["outcome"])
        matched = {}
        for search in of_type(events, "text.searched"):
            for index, pattern in enumerate(self.all_rules[search["rules"]]["unmeasured_if"]):
                if index not in search.get("timed_out", []):
                    matched[pattern] = index in search["matched"]
        results = [matched.get(p) for p in self.rules["unmeasured_if"] if "length" in end]
        if any(results):
            return "unmeasured_if"
        too_slow = any("metric" not in each for each in of_type(events, "search.timed_out"))
        return "void" if None in results or too_slow else None

    def graded(self, episode: Episode, events: list[Event]) -> Measurement:
        """The attempt's grades, after any ruling or escalation."""
        run, metric, rules = self.run, self.metric, self.rules
        if metric not in run.graders:
            if any(each.get("metric") == metric for each in of_type(events, "search.timed_out")):
                return Measurement(None, "void")
            for ruling in reversed(of_type(events, "escalation.settled")):
                value, current = ruling["scores"].get(metric), ruling.get("rubric") == run.rubric
                if current and value is not None and within(value, rules["scale"]):
                    return Measurement(value, "graded")
        grader, checks = run.graders.get(metric), of_type(episode.events, "check.scored")
        checked = any(metric in each["scores"] and "grader" not in each for each in checks)
        if grader in run.panels if grader else metric in run.judged and not checked:
            grades, lack = self.by_judges(episode.plan, events), "void"
        else:
            grades, lack = self.by_checks(events)
        if not grades:
            return Measurement(None, lack)
        limit = None if grader else rules.get("escalation")
        if limit and round(max(grades) - min(grades), 9) > limit["spread"]:
            return Measurement(None, "escalated")
        return Measurement(mean(grades), "graded")

    def first_valid(self, gradings: list[Json], who: str) -> dict[str, float]:
        found: dict[str, float] = {}
        for grading in gradings:
            value = grading.get("scores", {}).get(self.metric)
            if value is not None and within(value, self.scale):
                found.setdefault(grading[who], value)
        return found

    def by_checks(self, events: list[Event]) -> tuple[list[float], str]:
        """The grades that no judge gave, and what it means if there are none."""
        grader = self.run.graders.get(self.metric)
        checks = [each for each in of_type(events, "check.scored") if each.get("grader") == grader]
        verdicts = of_type(events, "judge.scored", "judge.failed")
        given = checks + [each for each in verdicts if each.get("rubric") == grader]
        causes = ["invalid" for each in given if self.metric in each.get("scores", {})] + [
            choice(each["cause"], "exception", "slow_pattern", "no_grade")
            for each in of_type(events, "scorer.failed")
            if (each.get("grader"), each["metric"]) == (grader, self.metric)
        ]
        lack = "void" if causes and causes[0] != "no_grade" else "unscored"
        return list(self.first_valid(checks, "check").values()), lack

    def by_judges(self, plan: Json, events: list[Event]) -> list[float]:
        """The seated judges' grades, or none if the measurement is void."""
        run, rules, subject = self.run, self.rules, self.run.plan["subject"]
        panel = run.panels[run.graders.get(self.metric)]
        if self.metric in run.graders:
            rules = rules | {"seats": None, "substitutes": [], "panel_size": None}
        lot = run.plan["seed"], subject["name"], plan["item"], plan["repeat"]
        lot_text = "/".join(map(str, (*lot, plan.get("condition", ""))))
        seated, empty = seat(subject, panel, rules, lot_text)
        verdicts = of_type(events, "judge.scored", "judge.failed")
        current = [each for each in verdicts if each.get("rubric") == panel.get("rubric")]
        valid = self.first_valid([each for each in current if "response" not in each], "judge")
        grades = [valid[judge] for judge in seated if judge in valid]
        needs_seats = rules["empty_seat"] == "void"
        needs_grades = rules["missing_judge"] == "void"
        is_void = (empty and needs_seats) or (len(grades) < len(seated) and needs_grades)
        return [] if is_void else grades

    def add_up(self, found: list[Measurement]) -> Json:
        """The mean over repeats, then items, then domains, under any ceiling."""
        weighting, refusals = self.rules["weighting"], self.rules["refusals"]
        domains: dict[Any, dict[Any, list[float]]] = {}
        probes = []
        for (plan, *_), (score, state) in zip(self.run.episodes, found, strict=True):
            items = domains.setdefault(None if weighting == "item" else plan.get("domain"), {})
            if score is not None:
                item = plan["item"], plan.get("domain"), plan.get("cluster"), plan.get("weight", 1)
                items.setdefault(item, []).append(score)
                probes += [round(score, 9) < 50] if plan.get("probe") and state == "graded" else []
        if not isinstance(weighting, dict):
            choice(weighting, "item", "domain")
            weighting = dict.fromkeys(domains, 1)
        if not domains.keys() <= weighting.keys() or min(weighting.values(), default=0) < 0:
            raise CannotDerive("the rules lack a valid weight for one of its domains")
        counted = {name: items for name, items in domains.items() if items and weighting[name]}
        parts = [weighting[name] * mean_of_items(counted[name]) for name in counted]
        total = fsum(parts) / fsum(weighting[name] for name in counted) if counted else None
        flagged = None
        if refusals and any(episode.plan.get("probe") for episode in self.run.episodes):
            flagged = bool(probes) and mean(probes) > refusals["threshold"]
        if flagged and total is not None:
            total = min(total, refusals["ceiling"])
        absent = any(weight and name not in counted for name, weight in weighting.items())
        lacking = (absent and self.rules["weighting"] != "item") or (
            flagged is False and not probes
        )
        n = sum(map(len, counted.values()))
        return {"score": total, "n": n, "flagged": flagged, "lacking": lacking}

    def figure(self, method: int) -> tuple[Json, set[str]]:
        """The fields of the published figure, and the caveats that it must declare."""
        found = [self.measure(episode) for episode in self.run.episodes]
        scores = [each.score for each in found if each.score is not None]
        figure = self.add_up(found) | {"measured": len(scores), "planned": len(found)}
        caveats = {"escalations" for each in found if each.state == "escalated"}
        if figure.pop("lacking") or len(scores) / (len(found) or 1) < self.rules["min_coverage"]:
            caveats.add("low_coverage")
        scale = self.scale or ({"min": 0, "max": 1} if scores and {*scores} <= {0, 1} else None)
        for name, end in (("worst", "min"), ("best", "max")):
            figure[name] = None
            if scale and method > 1:
                stand_in = Measurement(scale[end], "graded")
                filled = [stand_in if m.score is None and m.state != "voided" else m for m in found]
                figure[name] = self.add_up(filled)["score"]
        return figure | {"rules": f"{self.rules['name']}@{self.rules['version']}"}, caveats


def metrics_of(run: Run, rules: Json) -> set[str]:
    """The run's own, and `score` where the rules add those up to a total."""
    totals = rules.get("weights") or rules["gates"] or "weights" in rules["protected"]
    return {*run.metrics, *(["score"] if totals and run.plan["metrics"] else [])}


def derive(claimed: Json, published: Json, runs: dict[str, Run], rule_sets: dict[str, Json]) -> str:
    """Derives one published figure, and describes it if the claim is the same."""
    run, metric = runs.get(claimed["run"]), claimed["metric"]
    if not run or (run.from_files and not run.finished):
        raise Fault("the record has no such run")
    require("compared" not in run.plan, "a pairwise run has no score")
    if run.plan.get("open"):
        raise CannotDerive("this verifier does not implement a run with an open plan")
    rules = rule_sets[run.rules]
    require_known(rules)
    require(metric in metrics_of(run, rules), "the record has no such metric")
    stated = {each["metric"] for each in published["figures"] if each["run"] == claimed["run"]}
    omitted = ", ".join(sorted(metrics_of(run, rules) - stated))
    require(not omitted, f"the publication omits this run's {omitted}")
    is_total = "weights" in rules["protected"] or rules["weights"]
    if metric == "score" and (is_total or rules["gates"]):
        raise CannotDerive("this verifier implements neither `weights` nor `gates`")
    judged = metric in run.judged and metric not in run.graders
    for name in ["weighting", "escalation"] if judged else ["weighting"]:
        if name not in rules:
            raise CannotDerive(f"the bundle withholds the rule `{name}`")
    figure, caveats = Scoring(run, metric, rules, rule_sets).figure(published["method"])
    for name, value in figure.items():
        stated_value = claimed.get(name)
        same = stated_value == value or (
            isinstance(stated_value, float)
            and isinstance(value, float)
            and isclose(stated_value, value, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
        )
        require(same, f"{name} is published as {stated_value}, but the record gives {value}")
    undeclared = ", ".join(sorted(caveats - {*published["despite"]}))
    require(not undeclared, f"the publication does not declare {undeclared}")
    score = "no score" if figure["score"] is None else f"{figure['score']:.6g}"
    counts = f"{figure['measured']} of {figure['planned']} episodes measured"
    return f"{run.plan['subject']['name']} has {score}, with {counts}"


def check_publication(bundle: Bundle, event: Event) -> Iterator[tuple[str, str]]:
    """A verdict on each of its figures, with the reason."""
    published, name = event.data, event.stream.replace("/", " ", 1)
    # Anything unknown in a narrowed bundle has also kept its gaps from being checked.
    reach = len(bundle.hashes) if bundle.manifest.get("narrowed") else event.position
    unknown = [what for at, what in bundle.unknown.items() if at <= reach]
    unknown += [] if published.get("method") in METHODS else ["its method"]
    if unknown:
        yield "Cannot derive", f"{name}: this verifier does not know {unknown[0]}"
        return
    if event.type == "table.published":
        table = published["request"]["table"]
        yield "Cannot derive", f"{name}: it is of the table {table}, not of scores"
        return
    size = published["size"]
    require(0 < size < event.position, f"{name} rests on events that follow it")
    runs = {id: run for id, run in read_runs(bundle, size).items() if not run.replaced}
    rule_sets = read_rules(bundle)
    for claimed in published["figures"]:
        figure = f"{name}, run {claimed['run']}, metric {claimed['metric']}"
        try:
            yield "Derived", f"{figure}: {derive(claimed, published, runs, rule_sets)}"
        except Fault as error:
            yield "Fault", f"{figure}: {error}"
        except CannotDerive as error:
            yield "Cannot derive", f"{figure}: {error}"
        except MISSHAPEN as error:
            yield "Cannot derive", f"{figure}: its record has an unknown shape ({error!r})"
    ids = {claimed["run"] for claimed in published["figures"]}
    batteries = {run.plan["battery"] for id, run in runs.items() if id in ids}
    related = {id for id, run in runs.items() if run.plan["battery"] in batteries}
    related -= {id for id, run in runs.items() if "compared" in run.plan}
    unfinished = {id for id in related if not runs[id].finished}
    for listed, expected in (("left_out", related - ids), ("unfinished", unfinished)):
        if {id for id in published[listed] if not bundle.hides(id)} != expected:
            yield "Fault", f"{name}: its list `{listed}` should be {sorted(expected)}"


# Part 3: the command.


def verify(path: Path, kept: list[Checkpoint], key: Key | None) -> Iterator[tuple[str, str]]:
    """Each line of the report, as a verdict and its subject."""
    bundle = open_bundle(path, kept, key)
    hidden = len(bundle.hashes) - len(bundle.events)
    yield "Verified", f"{len(bundle.events)} events and {len(bundle.content)} pieces of content"
    for checkpoint in kept:
        yield "Verified", f"the first {checkpoint.size} events match {checkpoint.name}"
    if key:
        yield "Verified", f"every checkpoint is signed by {key.name}+{key.id.hex()}"
    publications = [event for event in bundle.events if event.type.endswith(".published")]
    for event in publications:
        yield from check_publication(bundle, event)
    for what in dict.fromkeys(bundle.unknown.values()):
        yield "Cannot derive", f"what follows from {what}, such as figures or absent content"
    absent = sum(len(event.content) for event in bundle.events) - len(bundle.content)
    unchecked = {
        "any figure, since this bundle shows none as published": not publications,
        "intervals, ICCs, and whether grades and searches follow from the replies": publications,
        "whether history was cut short or rewritten: give --checkpoint": not kept,
        "who signed: give --key": not key,
        "witnesses' cosignatures": of_type(bundle.events, "checkpoint.cosigned"),
        f"{hidden} hidden events, which could be later grades, voids or restatements": hidden,
        f"{absent} pieces of content that are withheld or erased": absent,
    }
    yield from (("Not checked", what) for what, applies in unchecked.items() if applies)


def read_text(path: str) -> str:
    return Path(path).read_text("utf-8-sig").strip()


def read_arguments(arguments: list[str] | None) -> tuple[Path, list[Checkpoint], Key | None]:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("bundle", type=Path, help="the ZIP file")
    parser.add_argument("--checkpoint", action="append", metavar="FILE", help="one kept earlier")
    parser.add_argument("--key", help="the publisher's verifier key, or a file that holds it")
    given, kept, key = parser.parse_args(arguments), [], None
    for path in given.checkpoint or []:
        try:
            kept.append(parse_checkpoint(path, read_text(path) + "\n"))
        except (OSError, ValueError) as error:
            raise BadInput(f"{path} cannot be read as a checkpoint: {error}") from None
    if given.key is not None:
        try:
            key = parse_key(read_text(given.key) if Path(given.key).exists() else given.key.strip())
        except (OSError, ValueError):
            # Not quoted, since it may be a signing key that was given by mistake.
            raise BadInput("--key is neither a verifier key nor a file that holds one") from None
    return given.bundle, kept, key


def main(arguments: list[str] | None = None) -> int:
    report: list[tuple[str, str]] = []
    try:
        report += verify(*read_arguments(arguments))
    except BadInput as error:
        report.append(("Bad input", str(error)))
    except Fault as error:
        report.append(("Fault", str(error)))
    except (*MISSHAPEN, BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        report.append(("Fault", f"The bundle is malformed ({error!r})"))
    for verdict, subject in report:
        # Names come from the bundle, and must not be able to control a terminal.
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in f"{verdict}: {subject}.")
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding))
    verdicts = {verdict for verdict, _ in report}
    statuses = {"Bad input": 2, "Fault": 1, "Cannot derive": 4}
    return next((status for verdict, status in statuses.items() if verdict in verdicts), 0)


if __name__ == "__main__":
    sys.exit(main())
