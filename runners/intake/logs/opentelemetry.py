"""OpenTelemetry's traces and logs of model calls, by its GenAI conventions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.text import head_of
from evalledger.runners.intake.batch import Batch
from evalledger.runners.intake.json import name, number
from evalledger.runners.intake.logs.genai_calls import Call, calls, conversations
from evalledger.runners.intake.logs.genai_episodes import episodes, lacks_text, tools
from evalledger.runners.intake.logs.genai_evaluations import Evaluated, evaluations
from evalledger.runners.intake.source import SourceRun

KIND = "opentelemetry"

_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"resource_?(?i:spans|logs|metrics)"\s*:')
# A message, perhaps after its length, with an attribute's key between protobuf's tags.
_PROTOBUF = re.compile(
    rb"([\0-\x09]...)?\n.*?\n[\x08-\x40](service\.name|gen_ai\.[a-z_.]+)\x12", re.DOTALL
)
_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


def recognises(path: Path, head: bytes) -> bool:
    """Whether the file is OTLP, in JSON or protobuf."""
    return bool(_JSON.match(head) or _PROTOBUF.match(head))


def read(path: Path, batch: Batch) -> Iterator[SourceRun]:
    """Yield a run for each service, version and model in the folder's files of this import."""
    # Only an import of traces waits for protobuf to load.
    from evalledger.runners.intake.logs.otlp import records

    # A call's span and its events are often in different files.
    paths = sorted({path, *(each for each in batch.unread(KIND) if each.parent == path.parent)})
    batch.claim(*paths)
    where = str(path.parent if len(paths) > 1 else path)
    found = [r for each in paths for r in records(each, is_json=bool(_JSON.match(head_of(each))))]
    if not (talks := conversations(calls(found))):
        raise BadInput(
            f"{where}: it holds no model call: no span or event whose gen_ai.operation.name is "
            "chat, generate_content, text_completion or invoke_agent. Import the traces and their "
            "logs together, from one folder, and trace with a GenAI instrumentation."
        )

    def say(note: str) -> None:
        batch.say(f"{where}: {note}")

    if len(paths) > 1:
        say(f"its {len(paths):,} OTLP files are read as one. Import them apart to keep runs apart.")
    if blank := sum(map(lacks_text, talks)):
        say(
            f"{blank:,} of {len(talks):,} replies have no text, so `judge` cannot grade them. "
            f"Trace with {_CAPTURE}=SPAN_ONLY and no limit on an attribute's length, or import "
            "the log events too."
        )
    runs: dict[tuple[str, str, str], list[tuple[list[Call], Evaluated]]] = defaultdict(list)
    for talk, evaluated in zip(talks, evaluations(found, talks, say), strict=True):
        runs[_setup(talk[0])].append((talk, evaluated))
    source, ran = batch.source(paths[0], paths[1:]), tools(found)
    for (service, version, model), own in runs.items():
        firsts = [talk[0].record for talk, _ in own]
        temperatures = {number(r.attributes.get("gen_ai.request.temperature")) for r in firsts}
        began = min(filter(None, (record.time for record in firsts)), default=None)
        yield SourceRun(
            kind=KIND,
            where=where,
            source=source,
            battery=name(service),
            subject=name(model),
            model=name(model),
            label=name(version) if version else None,
            harness=name(f"{service} {version}".strip()),
            occurred=datetime.fromtimestamp(began / 1e9, UTC) if began else None,
            temperature=temperatures.pop() if len(temperatures) == 1 else None,
            episodes=partial(episodes, own, ran),
        )


def _setup(call: Call) -> tuple[str, str, str]:
    resource, given = call.record.resource, call.record.attributes
    service = str(resource.get("service.name") or "unknown_service")
    keys = ("gen_ai.request.model", "gen_ai.response.model", "gen_ai.agent.name")
    model = next(filter(None, map(given.get, keys)), "unknown")
    # An SDK adds the program's name to its default, such as `python3.11`.
    service = "traces" if service.startswith("unknown_service") else service
    return service, str(resource.get("service.version") or ""), str(model)
