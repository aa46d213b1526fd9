"""The errors that a caller can tell apart, each with the command's exit status.

EvalledgerError
├── CheckFailed    1  the record is not what it should be
├── BadInput       2  bad input or set-up; nothing was written
├── Stopped        3  stopped early; can be resumed
│   └── Conflict      another writer got to a stream first
├── Withheld       4  the record is sound, but what was asked needs content that it withholds
│   └── Erased        nobody has that content any more
└── Inconclusive   5  no fault, but the record cannot settle the question
"""

from typing import ClassVar


class EvalledgerError(Exception):
    """An error whose message is for the user: the file, the place, the cause and the cure."""

    exit_status: ClassVar[int]


class CheckFailed(EvalledgerError):
    exit_status = 1


class BadInput(EvalledgerError):
    exit_status = 2


class Stopped(EvalledgerError):
    exit_status = 3


class Conflict(Stopped):
    pass


class Withheld(EvalledgerError):
    exit_status = 4


class Erased(Withheld):
    pass


class Inconclusive(EvalledgerError):
    exit_status = 5
