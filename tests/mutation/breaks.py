"""Deliberate faults, each with the test that must notice it. See docs/contributing/mutation.md."""

from typing import NamedTuple


class Break(NamedTuple):
    guards: str
    what: str
    test: str
    # Each key occurs exactly once in the whole source, in whichever file.
    edits: dict[str, str]


def invariant(number, what, edits, test=""):
    return Break(f"invariant {number}", what, f"test_{number}_{test}", edits)


def control(name, what, edits, test=None):
    return Break(f"control {name}", what, test or f"test_a_control_is_seen_to_hold[{name}]", edits)


def asked(name, field, was, now):
    """The engine is asked for something weaker, and the sandbox still reports the control."""
    return control(name, f"{field} is {now}", {f'"{field}", {was}': f'"{field}", {now}'})


DURABLE = "await self.durable(call.stream)\n        "
TYPE = "REGISTRY.get(name)"

INVARIANTS = [
    invariant(1, "an event can be updated", {'_refuse("UPDATE", "events"),': ""}),
    invariant(1, "content can be updated", {'_refuse("UPDATE", "content"),': ""}),
    invariant(
        2,
        "part of the plan is recorded",
        {"EpisodesPlanned(episodes=part)": "EpisodesPlanned(episodes=part[:1])"},
    ),
    invariant(3, "a prompt is sent first", {DURABLE + "await self._cos": "await self._cos"}),
    invariant(3, "a reply is used first", {DURABLE + "self._in_flight": "self._in_flight"}),
    invariant(
        4,
        "a truncated reply is graded",
        {'frozenset({"answered", "refused"': 'frozenset({"answered", "refused", "truncated"'},
        "what_was_not_answered",
    ),
    invariant(
        4,
        "a refusal is left out",
        {'frozenset({"answered", "refused"': 'frozenset({"answered"'},
        "a_refusal",
    ),
    invariant(
        5, "the rest are averaged", {'rules.missing_judge == "void" or not counted': "not counted"}
    ),
    invariant(
        6,
        "the subject's name is shown",
        {"mask(names, said, asked, item_text)": "said"},
        "a_judge_is_not_told",
    ),
    invariant(
        6,
        "nobody is recused",
        {"company_key(theirs) == company_key(ours)": "False"},
        "a_judge_does_not_count",
    ),
    invariant(
        7,
        "a claim of success is scored",
        {
            "self.evidence += (event,)": "self.gradings += [Grading(1, 'claim', False, None, "
            "{'score': 1.0}, None, at)] * (getattr(event, 'fields', {}).get('success') is True)"
        },
    ),
    invariant(
        8,
        "the export rounds",
        {"pa.array(values,": "pa.array([round(v, 3) if type(v) is float else v for v in values],"},
    ),
    invariant(
        9,
        "rule sets are pooled",
        {"instrument, measured.rules.label, metric": "instrument, 0, metric"},
    ),
    invariant(
        9, "judges' models are pooled", {"(name, run.panel.party(name).edition)": "(name, None)"}
    ),
    invariant(
        10,
        "coverage is left out",
        {'"coverage": found.coverage,\n        "low': '"coverage": None,\n        "low'},
    ),
    invariant(10, "a null has no reason", {"Interval(None, None, reason)": "Interval(None, None)"}),
    invariant(11, "the bootstrap is unseeded", {"RandomState(seed % 2**32)": "RandomState()"}),
    invariant(
        11,
        "units are resampled as they finished",
        {
            "return list(episodes.values())": "return sorted(episodes.values(), "
            "key=lambda episode: episode.end_position)",
            "rows[:] = rows[np.lexsort(": "_ = rows[np.lexsort(",
        },
    ),
    invariant(
        12,
        "an echoed key is kept",
        {"self._redactor.clean(model.api, raw, model.response, body)": "raw"},
    ),
    invariant(
        13,
        "a type's module is imported",
        {TYPE: TYPE + ' or (__import__(name.split(":")[0]) and None)'},
    ),
]


def gate(name, what, test, edits):
    return Break(f"gate {name}", what, f"test_{test}", edits)


GATES = [
    gate(
        "gaps",
        "a missing score is no gap",
        "a_model_that_is_cut_off",
        {"elif measurement.is_gap:": "elif False:"},
    ),
    gate(
        "gaps",
        "a threshold is judged on the measured score",
        "no_gate_passes_when_nearly",
        {"if rounded(worst - threshold) >= 0:": "if rounded(score - threshold) >= 0:"},
    ),
    gate(
        "gaps",
        "gaps are filled in B's favour",
        "no_gate_passes_when_nearly",
        {"filled(*bounds[::-1])": "filled(*bounds)"},
    ),
    gate(
        "items",
        "an item that one side lacks is dropped",
        "ten_items_do_not_speak",
        {"gaps=min(item.planned, 1)": "gaps=0"},
    ),
    gate(
        "judges",
        "each side keeps its own judges",
        "only_judges_who_count",
        {"judged_by(shared))": "judged_by(every))"},
    ),
    gate(
        "metrics",
        "each metric gets the whole chance to fail",
        "each_of_ten_metrics",
        {"upper_limit(TAIL / metrics)": "upper_limit(TAIL)"},
    ),
    gate(
        "margin",
        "--margin asks for no proof",
        "a_margin_asks_for_proof",
        {"lower if proof else found.worst.mean": "found.worst.mean"},
    ),
]

# The folder, the key and the listener that these expose are made by the test's `host` fixture.
# By the file of their tests.
SCORERS = {
    "tests/runners/graders/test_scorers.py": [
        Break(
            "scorers",
            "part of an answer matches",
            "test_each_way_of_matching",
            {'rf"\\A(?:{each})\\Z"': "each"},
        )
    ],
    "tests/runners/graders/test_own_prompts.py": [
        Break(
            "scorers",
            "one of two verdicts counts",
            "test_only_one_known_grade_is_a_verdict",
            {"scores.pop() if len(scores) == 1": "max(scores, key=str) if scores"},
        )
    ],
    "tests/runners/engine/test_added_graders.py": [
        Break(
            "scorers",
            "an added grader counts at once in a recorded metric",
            "test_in_a_recorded_metric_it_waits_for_a_restatement",
            {"for metric in editions if metric not in run.metrics}": "for metric in editions}"},
        )
    ],
    "tests/runners/proxy/test_replaying_commands.py": [
        Break(
            "replay",
            "a replay passes although its log has other scores",
            "test_another_scorer_fails_it",
            {"self.unused, self.differences, self.unread": "self.unused, self.unread"},
        )
    ],
}

AUDIT = {
    "tests/runners/audit/test_moves.py": [
        Break(
            "audit",
            "findings leave the verdict clean",
            "test_the_best_of_three_runs_under_other_names[disguise_battery]",
            {'return min(verdicts, key=VERDICTS.index, default="clean")': 'return "clean"'},
        ),
        Break(
            "audit",
            "as_planned keeps people's voids",
            "test_voiding_the_worst_tenth",
            {'if "voids" in undone and episode.voided_by:': "if False:"},
        ),
    ],
    "tests/runners/audit/test_quiet_moves.py": [
        Break(
            "audit",
            "a run counts as published by its cost",
            "test_the_other_runs_published_only_with_their_costs[run]",
            {"if kind_of(each.table) != kind_of(table):": "if False:"},
        ),
        Break(
            "audit",
            "a judge may be asked until its verdict is valid",
            "test_a_judge_who_is_asked_until_its_verdict_is_valid",
            {"    yield from _unusable_verdicts(scored)\n": ""},
        ),
    ],
    "tests/cli/viewer/test_trust.py": [
        Break(
            "viewer",
            "a record that failed verification shows its figures",
            "test_a_damaged_ledger_shows_no_figure",
            {'status.state == "failed" and view not in _ABOUT_FAULTS': "False"},
        )
    ],
}

ENVIRON = "__import__('os').environ"
CONTROLS = [
    asked("network", "NetworkMode", '"none"', '"host"'),
    asked("read_only", "ReadonlyRootfs", "True", "False"),
    asked("scratch_mb", "Mounts", "[_scratch(limits.scratch_mb)]", "[_scratch(64)]"),
    control(
        "user", "commands run as root", {'COMMAND_USER = f"{UID}:{UID}"': 'COMMAND_USER = "0:0"'}
    ),
    asked("cap_drop", "CapDrop", '["ALL"]', '["MKNOD"]'),
    asked("no_new_privileges", "SecurityOpt", '["no-new-privileges"]', "None"),
    asked("pids", "PidsLimit", "limits.pids", "128"),
    asked("memory_mb", "Memory", "limits.memory_mb", "512"),
    asked("cpus", "NanoCpus", "round(limits.cpus * 1e9)", "10**9"),
    control(
        "bind_mounts",
        "a host folder is mounted",
        {
            '"Binds", None': f'"Binds", [{ENVIRON}["DOCKER_CONFIG"] + ":/mnt:ro"]',
            "if name in breached": "if False",
        },
    ),
    control(
        "host_environment",
        "a host variable is passed",
        {'ours = {"HOME"': f'ours = {{"API_KEY": {ENVIRON}["API_KEY"], "HOME"'},
    ),
    # No privileged container is ever started, even to see a test fail.
    control(
        "privileged",
        "it is no longer asked for or read back",
        {'"privileged": host("Privileged", False, False),': ""},
        "test_the_controls_are_reported",
    ),
    asked("ipc", "IpcMode", '"none"', '"private"'),
    control(
        "image_volumes", "the masks are writable", {'{SCRATCH}, "ro")': '{SCRATCH}, "mode=777")'}
    ),
    asked("entrypoint", "Entrypoint", "_KEEPER", 'image["Entrypoint"]'),
    asked("healthcheck", "Healthcheck", '{"Test": ["NONE"]}', "{}"),
    control(
        "read-back",
        "what the engine drops is ignored",
        {"raise did_not_take(dropped, warnings)": "pass"},
        "test_every_control_is_read_back",
    ),
]


def applied(edits, sources):
    """The new text of each file that changes. `sources` maps paths to their text."""
    changed = {}
    for old, new in edits.items():
        found = [path for path, text in sources.items() for _ in range(text.count(old))]
        if len(found) != 1:
            raise LookupError(f"{old!r} occurs {len(found)} times in the source, not once")
        changed[found[0]] = changed.get(found[0], sources[found[0]]).replace(old, new)
    return changed
