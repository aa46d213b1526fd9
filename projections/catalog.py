"""The list of tables. It imports none of them, so that `--help` can read it at once."""

from typing import NamedTuple


class Entry(NamedTuple):
    """The table `name`, which is the constant `NAME` in `tables/<module>.py`."""

    name: str
    module: str
    # With a line of help, the table is a command under "More tables".
    help: str | None = None


CATALOG = [
    Entry("runs", "runs"),
    Entry("grades", "measurements", "Every grade, and why it counts or does not."),
    Entry("measurements", "measurements", "Each episode's status and score."),
    Entry("scores", "scores"),
    Entry("scores_by_slice", "slices"),
    Entry("exclusions", "scores", "What was not measured, and why."),
    Entry("blocks", "scores", "Calls that providers blocked."),
    Entry("usage", "usage", "Calls, tokens, cost and latency, with judges apart."),
    Entry("claims", "claims", "Imported sources' own figures beside ours."),
    Entry("reliability", "reliability"),
    Entry("diagnostics", "diagnostics"),
    Entry("calibration", "calibration"),
    Entry("findings", "findings"),
    Entry("passes", "passes", "pass@k and pass^k, for runs with repeats."),
    Entry("gates", "gates", "Hits on the safety gate, by code."),
    Entry("stops", "stops", "Where each behaviour stopped in conversations."),
    Entry("gap", "gap", "Claims of success beside the artifacts."),
    Entry("effects", "experiments", "An experiment's effects, paired by seed."),
    Entry("cells", "experiments", "An experiment's mean in each condition."),
    Entry("framing", "experiments", "How self-reports vary with their wording."),
    Entry("associations", "experiments", "How self-reports move with behaviour."),
    Entry("behaviour", "experiments", "What each agent's episode did."),
    Entry("drift", "drift"),
    Entry("restatements", "restatements", "Each restatement, before and after."),
    Entry("publications", "publications", "What was published, and what superseded it."),
    Entry("compare", "comparison"),
    Entry("power", "power"),
    Entry("ranks", "ranks"),
    Entry("signals", "signals", "What local model folders showed. It moves no score."),
    Entry("rules", "runs", "The rule sets on record."),
    Entry("items", "texts"),
    Entry("episodes", "texts"),
    Entry("events", "record"),
    Entry("messages", "record"),
    Entry("tool_calls", "record"),
    Entry("self_reports", "record"),
]
