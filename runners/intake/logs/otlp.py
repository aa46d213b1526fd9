"""The spans and events in a file of OTLP, OpenTelemetry's protocol, as JSON or protobuf."""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from google.protobuf.json_format import ParseDict, ParseError
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import Status, TracesData

from evalledger.ledger.errors import BadInput
from evalledger.runners.files.json import json_lines, load_json, require_size
from evalledger.runners.files.text import while_reading
from evalledger.runners.intake.logs.otlp_record import Record

_TRACE_ID_BYTES, _SPAN_ID_BYTES = 16, 8


def records(path: Path, *, is_json: bool) -> Iterator[Record]:
    """Read a file of traces or logs. One of metrics has no records."""
    for data in _from_json(path) if is_json else _from_protobuf(path):
        yield from _spans(data) if isinstance(data, TracesData) else _logs(data)


def _from_json(path: Path) -> Iterator[TracesData | LogsData]:
    for value in json_lines(path) if _has_lines(path) else [load_json(path)]:
        if not isinstance(value, dict):
            raise BadInput(f"{path}: it holds a line that is no OTLP object. Remove that line.")
        try:
            yield ParseDict(value, TracesData(), ignore_unknown_fields=True)
            yield ParseDict(value, LogsData(), ignore_unknown_fields=True)
        except ParseError as error:
            cause = str(error).rpartition("Failed to parse ")[2][:200]
            raise BadInput(f"{path}: not valid OTLP ({cause}). Export it again.") from None


def _has_lines(path: Path) -> bool:
    """Whether it has an object on each line, as the collector writes them."""
    with while_reading(path), path.open(encoding="utf-8", errors="replace") as file:
        require_size(path.stat().st_size, path)
        lines = filter(None, map(str.strip, file))
        return next(lines).endswith("}") and next(lines, "").startswith("{")


def _from_protobuf(path: Path) -> Iterator[TracesData | LogsData]:
    with while_reading(path):
        require_size(path.stat().st_size, path)
        data = path.read_bytes()
    damaged = BadInput(f"{path}: not valid OTLP protobuf. If it was cut short, copy it again.")
    if data.startswith(b"\n"):
        yield _message(data, damaged)
        return
    # The collector's file exporter puts each message after its length.
    end = 0
    while end < len(data):
        start = end + 4
        end = start + int.from_bytes(data[end:start])
        if end > len(data):
            raise damaged
        yield _message(data[start:end], damaged)


def _message(data: bytes, damaged: BadInput) -> TracesData | LogsData:
    """Protobuf does not say what a message is, but only a span begins with two such ids."""
    with suppress(DecodeError):
        traces = TracesData.FromString(data)
        spans = (s for r in traces.resource_spans for scope in r.scope_spans for s in scope.spans)
        if any(
            (len(s.trace_id), len(s.span_id)) == (_TRACE_ID_BYTES, _SPAN_ID_BYTES) for s in spans
        ):
            return traces
    with suppress(DecodeError):
        return LogsData.FromString(data)
    with suppress(DecodeError):
        MetricsData.FromString(data)
        return LogsData()
    raise damaged


def _spans(data: TracesData) -> Iterator[Record]:
    for group in data.resource_spans:
        resource = _attributes(group.resource.attributes)
        for span in (span for scope in group.scope_spans for span in scope.spans):
            where = resource, _id(span.trace_id), _id(span.span_id)
            failed = span.status.code == Status.STATUS_CODE_ERROR
            yield Record(
                *where,
                span.start_time_unix_nano,
                _attributes(span.attributes),
                parent=_id(span.parent_span_id),
                error=span.status.message or "error" if failed else None,
            )
            for event in span.events:
                attributes = _attributes(event.attributes)
                yield Record(*where, event.time_unix_nano, attributes, event.name)


def _logs(data: LogsData) -> Iterator[Record]:
    for group in data.resource_logs:
        resource = _attributes(group.resource.attributes)
        for log in (log for scope in group.scope_logs for log in scope.log_records):
            attributes = _attributes(log.attributes)
            yield Record(
                resource,
                _id(log.trace_id),
                _id(log.span_id),
                log.time_unix_nano or log.observed_time_unix_nano,
                attributes,
                log.event_name or str(attributes.get("event.name", "")),
                _value(log.body),
            )


def _id(id: bytes) -> str:
    """OTLP's JSON writes an id in hexadecimal, which protobuf's parser has taken for base64."""
    if len(id) in (_TRACE_ID_BYTES, _SPAN_ID_BYTES):
        return id.hex() if any(id) else ""
    text = base64.b64encode(id).decode().lower()
    if not re.fullmatch("([0-9a-f]{16}){0,2}", text):
        raise ValueError("a trace's or a span's id is not 32 or 16 hexadecimal digits")
    return text if text.strip("0") else ""


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    match kind := value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_value(each) for each in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return getattr(value, kind)
