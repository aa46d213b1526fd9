"""The rule set that `--rules` names. It is apart from studies, which are slow to import."""

from pathlib import Path

from evalledger.projections.rules.rule_set import RuleSet
from evalledger.runners.files.yaml.documents import read_document


def load_rules(name: str) -> RuleSet | str:
    """The rules in a file, or a NAME@VERSION for the caller to look up."""
    path = Path(name)
    named = "@" in path.name or (path.name == name and not path.suffix)
    return name if named and not path.exists() else read_document(path, RuleSet)
