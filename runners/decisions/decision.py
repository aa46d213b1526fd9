"""What a person decides is recorded with their name and their reason."""

from dataclasses import dataclass

from evalledger.ledger.errors import BadInput
from evalledger.ledger.events import Name
from evalledger.ledger.format.content import Content
from evalledger.runners.files.yaml.documents import validate


@dataclass(frozen=True)
class Decision:
    """Who decided something, and why."""

    author: str
    reason: str

    def __post_init__(self) -> None:
        require_name(self.author, "--author")
        if not self.reason.strip():
            raise BadInput("Say why with --reason, for whoever reads the record later.")

    @property
    def content(self) -> Content:
        """Public: an auditor with the barest bundle still sees why a figure changed."""
        return Content.of(self.reason, "public")


def require_name(text: str, where: str) -> str:
    """Return the text as a name, or refuse it."""
    return validate(text.strip(), Name, where)
