"""cosmic-ray's mutants of a file, and a way to put one into a running process."""

import ast
import gc
import warnings
from collections import Counter
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator, operator_names


class Mutant(NamedTuple):
    path: Path
    operator: str
    # The lines of its top-level statement, counted from 0, and which mutant of them this is.
    top: range
    occurrence: int
    line: int
    # The lines of its statement, or None if it runs at import and not in a function.
    lines: range | None
    # Stays the same until its function, or else its top-level statement, is edited.
    name: str

    def source(self):
        """Only the one statement is parsed, which is ten times quicker."""
        lines, top = self.path.read_text().splitlines(True), slice(self.top.start, self.top.stop)
        lines[top] = [
            mutate_code("".join(lines[top]), get_operator(self.operator)(), self.occurrence)
        ]
        return "".join(lines)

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
    blocks = [*tree[0].body, *(n for n in tree if isinstance(n, ast.FunctionDef))]
    spans = {block: _span(block) for block in blocks}
    digests = {block: sha256(ast.unparse(block).encode()).hexdigest()[:12] for block in blocks}
    for name in sorted(operator_names()):
        if (operator := get_operator(name)).arguments():
            continue
        places = [start for node in nodes for start, _ in operator().mutation_positions(node)]
        seen = Counter()
        for number, place in enumerate(places):
            if place not in stars and not any(_holds(hint, place) for hint in hints):
                around = [range(s.lineno, s.end_lineno + 1) for s in statements if _holds(s, place)]
                lines = min(around, key=len, default=None)
                within = [block for block in blocks if place[0] - 1 in spans[block]]
                top, digest = spans[within[0]], digests[within[-1]]
                occurrence = sum(line > top.start for line, _ in places[:number])
                seen[digest] += 1
                label = f"{path.stem} {digest} {name} {seen[digest]}"
                yield Mutant(path, name, top, occurrence, place[0], lines, label)


def _holds(node, place):
    return (node.lineno, node.col_offset) <= place < (node.end_lineno, node.end_col_offset)


def _span(node):
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first - 1, node.end_lineno)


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
