import pytest

from evalledger.sandbox import Collected, Unavailable, check_path
from evalledger.sandbox.files import archive, parse


@pytest.mark.parametrize("path", ["a", "a/b.py", "./a", ".hidden", "-rf", "a..b", "é x/$(y)"])
def test_a_relative_path_is_accepted(path):
    assert check_path(path) is None


@pytest.mark.parametrize(
    ("path", "why"),
    [
        ("", "empty"),
        ("/etc/passwd", "absolute"),
        ("C:\\a", "absolute"),
        ("a/../../b", "climbs out"),
        ("a\\b", "backslash"),
        ("a\0", "printed"),
        ("\ud83d", "printed"),
        (".", "folder"),
        ("a/", "folder"),
        ("é" * 128, "longer"),
    ],
    ids=ascii,
)
def test_another_is_refused_with_the_reason(path, why):
    assert why in check_path(path)


@pytest.mark.parametrize("paths", [["../a"], ["a", "a/b"], ["a", "./a"]])
def test_files_that_cannot_be_put(paths):
    with pytest.raises(ValueError, match="Cannot put"):
        archive(dict.fromkeys(paths, b""))


@pytest.mark.parametrize("output", [b"", b"3\nab", b"1\nab", b"-1\n", b"6\nabcdef", b"fine\n"])
def test_a_disturbed_answer_is_not_believed(output):
    assert parse(output, ["a"], limit=5) is None


def test_files_go_in_and_come_out_unchanged(start):
    files = {"a/b/c.bin": bytes(range(256)) * 3000, "-é $(x) *": b"link\n", "./empty": b""}
    box = start()
    box.put(files | {"go": b"#!/bin/sh\necho 1 >a/b/new && echo 2 >>empty && : >empty"})
    assert box.run("./go && chmod 0 a/b/c.bin a/b a .").exit_code == 0
    assert box.collect([*files, "a/b/new"]) == Collected(files | {"a/b/new": b"1\n"}, {})


def test_only_plain_files_within_the_limit_are_collected(start):
    box = start(file_bytes=4)
    made = box.run(
        "mkdir d && printf 1234 >d/ok && printf 12345 >big && truncate -s 1T sparse && "
        "ln -s d/ok soft && ln -s nowhere dangling && ln -s /etc etc && ln -s d via && "
        "echo >one && ln one hard && mkfifo pipe"
    )
    assert made.exit_code == 0
    refused = {
        **dict.fromkeys(["soft", "dangling", "etc/hostname", "via/ok", "hard"], "link"),
        **dict.fromkeys(["nothing", "no/thing", "big/x"], "missing"),
        **dict.fromkeys(["d", "pipe"], "not_a_file"),
        **dict.fromkeys(["big", "sparse"], "too_large"),
        **dict.fromkeys(["../etc/hostname", "/etc/hostname"], "outside"),
    }
    assert box.collect([*refused, "d/ok"]) == Collected({"d/ok": b"1234"}, refused)


def test_a_put_replaces_links_and_does_not_follow_them(start):
    box = start()
    box.run("mkdir real; echo old >real/f; ln -s real d; ln -s real/f g")
    box.put({"d/f": b"new", "g": b"new"})
    found = box.collect(["d/f", "g", "real/f"])
    assert found.files == {"d/f": b"new", "g": b"new", "real/f": b"old\n"}


def test_files_that_do_not_fit_name_the_limit(start):
    with pytest.raises(Unavailable, match="Raise scratch_mb"):
        start(scratch_mb=1).put({"big": bytes(2_000_000)})
