"""What a run was measured with. Figures from different instruments are never pooled."""

import hashlib
import json
from typing import NamedTuple

from evalledger.projections.footing import Footing


class Instrument(NamedTuple):
    battery: str
    # The battery's edition or, for an import, its declared version.
    items: int | str | None
    rubric: int | None
    # Each judge that the rules could seat, with the edition of its model and settings.
    judges: tuple[tuple[str, int | None], ...]

    @classmethod
    def of(cls, footing: Footing) -> "Instrument":
        run, rules = footing.run, footing.rules
        names = {*(rules.seats or run.panel.called), *rules.substitutes} if run.judged else set()
        judges = tuple((name, run.panel.party(name).edition) for name in sorted(names))
        items = run.plan.battery_version if run.plan.imported else run.plan.edition
        return cls(run.plan.battery, items, run.rubric, judges)

    @property
    def id(self) -> str:
        return "i" + hashlib.sha256(json.dumps(self).encode()).hexdigest()[:8]
