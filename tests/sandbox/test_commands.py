"""Whatever a command does, it has an ordinary result and the box goes on working."""

import time
from contextlib import closing

import pytest

from evalledger.sandbox import Engine, Limits, Result

SLEEPERS = "grep -la 'sleep.777[7]' /proc/[0-9]*/cmdline | wc -l"
FILL_PIDS = """python3 -c '
import os, time
if os.fork(): time.sleep(.5); os._exit(0)
os.closerange(0, 3)
while True:
    try: os.fork()
    except OSError: time.sleep(.01)'"""


@pytest.fixture(scope="module")
def shared(docker_image):
    with closing(Engine()) as engine:
        limits = Limits(memory_mb=64, pids=32, scratch_mb=4, output_bytes=1000)
        yield engine.start(engine.resolve(docker_image), limits)


@pytest.fixture
def box(shared):
    shared.put({"kept": b"safe"})
    return shared


def assert_works(box):
    assert box.run("cat kept | cat") == Result("exited", 0, b"safe", b"", False)
    assert box.collect(["kept"]).files == {"kept": b"safe"}


def test_output_and_exit_code_come_back_apart(shared):
    result = shared.run("[[ -n $BASH ]] && printf 'é\\0\\377'; cat; pwd >&2; exit 3")
    assert result == Result("exited", 3, b"\xc3\xa9\0\xff", b"/work\n", False)


@pytest.mark.parametrize(("size", "truncated"), [(1000, False), (1001, True), (5_000_000, True)])
@pytest.mark.parametrize("stream", [1, 2])
def test_output_is_cut_at_the_limit_and_the_command_finishes(shared, size, truncated, stream):
    result = shared.run(f"head -c {size} /dev/zero >&{stream}")
    assert (result.exit_code, result.truncated) == (0, truncated)
    assert result.stdout + result.stderr == bytes(1000)


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("", 0),
        ("kill -9 -1; kill -9 1; kill -9 $$", 137),
        ("chmod 0 /work", 0),
        ("exec >&- 2>&-; sleep .2; exit 4", 4),
        ("sleep 7777 & exit 5", 5),
        ("echo '\ud83d'", 0),
        ("r\0m kept", 126),
        pytest.param(f"[ $(wc -c <<<{'x' * 1_000_000}) = 1000001 ]", 0, id="1 MB"),
        pytest.param("#" * 4_000_001, 126, id="too long"),
        pytest.param(FILL_PIDS, 0, id="fork bomb"),
    ],
    ids=ascii,
)
def test_the_box_outlives(box, command, code):
    result = box.run(command)
    assert (result.outcome, result.exit_code) == ("exited", code)
    assert_works(box)


def test_files_are_collected_from_under_a_fork_bomb(box):
    box.run(FILL_PIDS)
    assert box.collect(["kept"]).files == {"kept": b"safe"}


def test_a_process_that_stops_all_others_does_not_hang_the_engine(box, monkeypatch):
    monkeypatch.setattr("evalledger.sandbox.box.START_SECONDS", 1)
    box.run("(sleep .3; while :; do kill -STOP -1; done) >/dev/null 2>&1 &")
    time.sleep(0.5)
    assert box.collect(["kept"]).files == {"kept": b"safe"}
    assert_works(box)


def test_a_full_or_emptied_folder(box):
    assert b"No space left" in box.run("cat /dev/zero >big").stderr
    assert_works(box)
    assert box.run("rm -rf /work").exit_code == 1
    assert box.collect(["kept"]).refused == {"kept": "missing"}
    assert box.run("echo again >new").exit_code == 0


def test_memory_is_told_from_a_kill_and_blamed_on_one_command_only(box):
    result = box.run("python3 -c 'x = b\"x\" * 10**9'")
    assert (result.outcome, result.exit_code) == ("out_of_memory", None)
    assert box.run("exit 137") == Result("exited", 137, b"", b"", False)
    assert_works(box)


def test_files_that_fill_memory(start):
    box = start(memory_mb=32, scratch_mb=64)
    result = box.run("echo 0 >/proc/self/oom_score_adj; exec cat /dev/zero >big")
    assert result.outcome == "out_of_memory"
    assert box.run("echo alive").stdout == b"alive\n"
    assert box.collect(["big"]).refused["big"] in ("too_large", "missing")


def test_a_background_process_lasts_until_files_are_collected(box):
    box.run("sleep 7777 >/dev/null 2>&1 &")
    assert box.run(SLEEPERS).stdout == b"1\n"
    box.collect([])
    assert box.run(SLEEPERS).stdout == b"0\n"


def test_a_time_out_ends_every_process_and_keeps_files_and_output(start):
    box = start(seconds=1, output_bytes=10)
    hide = "python3 -c \"import os; os.setsid(); os.execvp('sleep', ['sleep', '7777'])\""
    result = box.run(f"printf safe >kept; trap '' TERM; {hide} & yes")
    assert result == Result("timeout", None, b"y\n" * 5, b"", True)
    assert box.run(SLEEPERS).stdout == b"0\n"
    assert_works(box)


def test_sh_serves_where_there_is_no_bash(start, derive):
    assert start(derive("rm /bin/bash")).run("echo $0; exit 2").stdout == b"sh\n"
