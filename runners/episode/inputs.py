"""The recorded texts from which a run's requests are made, and which of them are erased."""

from collections.abc import Callable

from evalledger.ledger.events.definitions import own_rubrics
from evalledger.ledger.format.streams import Stream, battery_stream, model_stream, run_stream
from evalledger.projections.state.runs import Run, own_panels

Streams = Callable[[str], Stream]


def erased_inputs(streams: Streams, run: Run, *, judges: bool = True) -> list[str]:
    """Names the erased texts that a run's requests were made from.

    Without `judges`, it names only those that no later panel can replace.
    """
    own = streams(run_stream(run.id))
    parties, inputs = [run.subject], {}
    inputs["the prompt"] = battery_stream(run.plan.battery), run.plan.prompt or 0, "prompt"
    for first in own_panels(own)[:1]:
        inputs["the judges' briefing"] = own.id, first.seq, "briefing"
        if judges:
            parties += first.event.judges
            inputs["the rubric"] = (
                battery_stream(run.plan.battery),
                first.event.rubric or 0,
                "rubric",
            )
            if first.event.rubric:
                battery = streams(battery_stream(run.plan.battery))
                for item, seq in own_rubrics(battery.at(first.event.rubric).event).items():
                    inputs[f"the rubric of item {item}"] = battery.id, seq, "rubric"
    for party in parties:
        where = model_stream(party.name), party.edition or 0, "settings"
        inputs[f"the settings of {party.name}"] = where
    return [
        what
        for what, (id, seq, name) in inputs.items()
        if seq and (stream := streams(id)).erasures.of(stream.at(seq), name)
    ]
