"""`${name}` in a prompt or a rubric."""

from evalledger.projections.state.placeholders import fill, names_in

__all__ = ["fill", "names_in"]
