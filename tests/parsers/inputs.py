"""Strategies for noise, and for valid samples with a few things wrong."""

import copy
import json
import os
from contextlib import suppress

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from evalledger.ledger.errors import EvalledgerError

DEPTH = int(os.environ.get("EVALLEDGER_TEST_DEPTH", 1))
NUMBERS = [0, -1, 1, 2, 0.5, -0.0, 2**31, 2**63, 10**400, 1e308, 5e-324, float("nan"), float("inf")]
WORDS = ["", " ", "\0", "\ud800", "é", "²", "٣", "a/b", "..", "@", "a@1", "${x}", "(", "x" * 5000]
WORDS += ["0", "1e999", "NaN", "9" * 5000, "score", "0001-01-01T00:00+14:00", "9999-12-31T23:59-14"]
SHAPES = [None, True, False, [], {}, [[]], [None], [{}], {"": None}]
TOKENS = [*(bytes([byte]) for byte in b"\0\xff\n\r\t\"',;:[]{}-#&*!|%\\+ 9"), b"[" * 3000]
TOKENS += [b"\xef\xbb\xbf", b"\xff\xff\xff\xff", b"&a ", b"*a ", b"<<: ", b"!!set ", b"\\ud800"]

VALUES = st.one_of(
    *map(st.sampled_from, (NUMBERS, WORDS, SHAPES)),
    st.recursive(
        st.none() | st.floats() | st.integers() | st.text(max_size=8),
        lambda inner: (
            st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
        ),
        max_leaves=4,
    ),
)


def examples(number):
    return settings(max_examples=number * DEPTH, suppress_health_check=list(HealthCheck))


def clearly():
    return suppress(EvalledgerError)


def _places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


@st.composite
def reshaped(draw, sample):
    """Values replaced, dropped, doubled or moved, at any depth."""
    root = [copy.deepcopy(sample)]
    for _ in range(draw(st.sampled_from([1, 1, 1, 2, 3]))):
        places = list(_places(root))
        holder, key = draw(st.sampled_from(places[::-1]))
        how = draw(st.sampled_from(["replace"] * 3 + ["drop", "double", "move", "rename"]))
        if how == "drop" and holder is not root:
            del holder[key]
        elif how == "double" and isinstance(holder, list):
            holder.append(copy.deepcopy(holder[key]))
        elif how == "rename" and isinstance(holder, dict):
            holder[draw(st.sampled_from(WORDS))] = holder.pop(key)
        elif how == "move":
            other, at = draw(st.sampled_from(places))
            holder[key] = copy.deepcopy(other[at])
        else:
            holder[key] = copy.deepcopy(draw(VALUES))
    return root[0]


@st.composite
def _spliced(draw, data):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.sampled_from(range(len(data) + 1)))
        end = start + draw(st.sampled_from([0, 1, 1, 4, 30, len(data)]))
        piece = draw(st.sampled_from(TOKENS) | st.binary(max_size=4))
        # Overwriting keeps the offsets of a binary file.
        data = data[:start] + piece + data[draw(st.sampled_from([end, start + len(piece)])) :]
    return data


def as_json(value):
    return json.dumps(value).encode()


def as_lines(value):
    return b"".join(as_json(row) + b"\n" for row in (value if isinstance(value, list) else [value]))


def _mixed(*weighted):
    return st.sampled_from([each for weight, each in weighted for _ in range(weight)]).flatmap(
        lambda strategy: strategy
    )


def garbled(data):
    return _mixed((9, _spliced(data)), (1, st.binary(max_size=100)))


def garbled_text(text):
    """Undecodable bytes become what they are in a command's arguments."""
    return garbled(text.encode()).map(lambda data: data.decode(errors="surrogateescape"))


def spoiled(sample, dump=as_json):
    return _mixed((3, reshaped(sample).map(dump)), (1, garbled(dump(sample))))
