"""The report that the SWE-bench harness writes on a whole run, as `MODEL.RUN_ID.json`."""

import re
from collections import Counter
from pathlib import Path

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import ClaimRecorded
from evalledger.runners.files.json import load_json
from evalledger.runners.files.text import quote
from evalledger.runners.intake.details import details
from evalledger.runners.intake.logs.chat import has_key
from evalledger.runners.intake.source import SourceEpisode

BATTERY, CHECK, METRIC = "SWE-bench", "swe-bench", "resolved"
NOT_APPLIED = b">>>>> Patch Apply Failed"

# An instance's id is OWNER__REPOSITORY-NUMBER.
_INSTANCE = re.compile(r"(.+__.+)-[0-9]+$")
# Every instance is in exactly one of these lists.
_STATES = ("resolved", "unresolved", "empty_patch", "error", "incomplete")


def is_report(head: bytes) -> bool:
    """Whether a file begins as such a report does."""
    return has_key(head, b"total_instances") and has_key(head, b"resolved_instances")


def repository(instance: str) -> str | None:
    """The repository in an instance's id."""
    return found[1] if (found := _INSTANCE.match(instance)) else None


def model_and_run(path: Path) -> tuple[str, str | None]:
    """As the file's name gives them. A model's name may hold dots, and has `__` for `/`."""
    model, _, run = path.stem.rpartition(".")
    return (model, run) if model and run else (path.stem, None)


class Report:
    """What became of each instance."""

    def __init__(self, path: Path) -> None:
        self.path, self._log = path, load_json(path)
        lists = {state: self._ids(state) for state in _STATES}
        listed = Counter(id for ids in lists.values() for id in ids)
        if twice := [id for id, count in listed.items() if count > 1]:
            raise BadInput(f"{path}: it lists {quote(twice[0])} twice. Import the original report.")
        counts = {state: len(ids) for state, ids in lists.items()} | {"total": len(listed)}
        for state, count in counts.items():
            if (stated := self._log.get(f"{state}_instances", count)) != count:
                raise BadInput(
                    f"{path}: its {state}_instances is {quote(stated)}, and it lists {count:,}. "
                    "Import the report as the harness wrote it."
                )
        self.states = {id: state for state, ids in lists.items() for id in ids}
        share = counts["resolved"] / len(listed) if listed else None
        self.claim = ClaimRecorded(metric=METRIC, statistic="mean", value=share, n=len(listed))
        model, run = model_and_run(path)
        self.logs = path.parent / "logs" / "run_evaluation" / (run or "") / model
        # The harness writes no verdict on a patch that did not apply, and lists it as an error.
        logs = {id: self.logs / Path(id).name / "run_instance.log" for id in lists["error"]}
        self.rejections = {
            id: log for id, log in logs.items() if log.is_file() and NOT_APPLIED in log.read_bytes()
        }
        self.states |= dict.fromkeys(self.rejections, "unresolved")
        # The environment failed, whatever the tests then said.
        broken = set(self._ids("infra_failure")) & set(lists["unresolved"])
        self.states |= dict.fromkeys(broken, "error")

    def _ids(self, state: str) -> list[str]:
        ids = self._log.get(f"{state}_ids", [])
        if not isinstance(ids, list) or not all(isinstance(id, str) for id in ids):
            raise BadInput(f"{self.path}: its {state}_ids is no list of ids. Import the original.")
        return ids

    def episode(self, instance: str) -> SourceEpisode:
        """An instance's result. SWE-bench counts an error as 0, which is no verdict on the work."""
        state = self.states[instance]
        if state == "incomplete":
            return SourceEpisode(instance, outcome="unknown")
        reason = (self._log.get("failure_reasons") or {}).get(instance)
        return SourceEpisode(
            item=instance,
            outcome="error" if state == "error" else "answered",
            checks={CHECK: {METRIC: float(state == "resolved")}},
            verified=None if state == "error" else state == "resolved",
            details=details(explanations={CHECK: reason}),
        )
