"""cosmic-ray's mutants of a file, and a way to put one into a running process."""

import ast
import gc
import warnings
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator, operator_names


class Mutant(NamedTuple):
    path: Path
    operator: str
    occurrence: int
    line: int
    # The lines of its statement, or None if it runs at import and not in a function.
    lines: range | None

    def source(self):
        return mutate_code(self.path.read_text(), get_operator(self.operator)(), self.occurrence)

    def parses(self):
        """An added `not` can be bad syntax, as in `2 ** not n`."""
        try:
            return not self.operator.endswith("Not") or bool(ast.parse(self.source()))
        except SyntaxError:
            return False


def mutants_of(path):
    """All but the free kills: `float + None` in an annotation, or a `*` that is no arithmetic."""
    text = path.read_text()
    nodes, tree = list(ast_nodes(get_ast(text))), list(ast.walk(ast.parse(text)))
    hints = [hint for n in tree for f in ("annotation", "returns") if (hint := getattr(n, f, None))]
    stars = {
        n.start_pos for n in nodes if n in ("*", "**") and n.parent.type not in ("term", "power")
    }
    bodies = [s for n in tree if isinstance(n, ast.FunctionDef) for s in n.body]
    statements = [n for body in bodies for n in ast.walk(body) if isinstance(n, ast.stmt)]
    for name in sorted(operator_names()):
        if (operator := get_operator(name)).arguments():
            continue
        places = [start for node in nodes for start, _ in operator().mutation_positions(node)]
        for occurrence, place in enumerate(places):
            if place not in stars and not any(_holds(hint, place) for hint in hints):
                around = [range(s.lineno, s.end_lineno + 1) for s in statements if _holds(s, place)]
                yield Mutant(path, name, occurrence, place[0], min(around, key=len, default=None))


def _holds(node, place):
    return (node.lineno, node.col_offset) <= place < (node.end_lineno, node.end_col_offset)


def live_functions(paths):
    found = {str(path): [] for path in paths}
    for each in gc.get_objects():
        if type(each) is FunctionType and each.__code__.co_filename in found:
            found[each.__code__.co_filename].append(each)
    return found


def swap_in(mutant, functions):
    """Gives each function of the mutant's file its mutated code. No import is repeated."""
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        module = compile(mutant.source(), str(mutant.path), "exec")
    codes = {(code.co_qualname, code.co_firstlineno): code for code in _nested(module)}
    for function in functions[str(mutant.path)]:
        old = function.__code__
        function.__code__ = codes.get((old.co_qualname, old.co_firstlineno), old)


def _nested(code):
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)
