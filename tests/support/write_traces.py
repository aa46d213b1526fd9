"""Call an endpoint through OpenTelemetry's own instrumentation of the OpenAI SDK.

    python write_traces.py URL MODEL FOLDER

It writes `traces` and `logs`, each as `.json` and `.pb`. It runs in a process of its own, since
the instrumentation patches the SDK.
"""

import base64
import json
import sys
from contextlib import suppress
from pathlib import Path

import openai
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

url, model, folder = sys.argv[1:]
resource = Resource.create({"service.name": "helpdesk"})
spans, events = InMemorySpanExporter(), InMemoryLogRecordExporter()
tracers, loggers = TracerProvider(resource=resource), LoggerProvider(resource=resource)
tracers.add_span_processor(SimpleSpanProcessor(spans))
loggers.add_log_record_processor(SimpleLogRecordProcessor(events))
OpenAIInstrumentor().instrument(tracer_provider=tracers, logger_provider=loggers)
client = openai.OpenAI(base_url=url, api_key="sk-canary-key", max_retries=0)


def ask(messages, model=model):
    return client.chat.completions.create(model=model, messages=messages, temperature=0)


def evaluate(response, value):
    """No instrumentation grades replies, so a program emits this event itself."""
    result = {"name": "correct", "score.value": value, "explanation": "It was checked."}
    attributes = {f"gen_ai.evaluation.{key}": each for key, each in result.items()}
    loggers.get_logger("grader").emit(
        event_name="gen_ai.evaluation.result",
        attributes=attributes | {"gen_ai.response.id": response.id},
    )


for question in ("right", "wrong", "cut", "fail", "weather"):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
    with tracers.get_tracer("app").start_as_current_span("request"), suppress(openai.APIError):
        response = ask(messages)
        if calls := (message := response.choices[0].message).tool_calls:
            result = {"role": "tool", "tool_call_id": calls[0].id, "content": "Sunny"}
            response = ask([*messages, message.model_dump(exclude_none=True), result])
        evaluate(response, float(response.choices[0].message.content == "Yes"))


def with_hex_ids(fields):
    """OTLP's JSON differs from protobuf's in this."""
    ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
    return fields | {key: base64.b64decode(fields[key]).hex() for key in ids}


for name, request in {
    "traces": encode_spans(spans.get_finished_spans()),
    "logs": encode_logs(events.get_finished_logs()),
}.items():
    Path(folder, f"{name}.pb").write_bytes(request.SerializeToString())
    text = json.dumps(MessageToDict(request, use_integers_for_enums=True))
    Path(folder, f"{name}.json").write_text(json.dumps(json.loads(text, object_hook=with_hex_ids)))
