"""Changes of substrate and instrument between live runs."""

import zlib

import pytest
import yaml

from support.lab import said, verdict


def edit(path, change):
    study = yaml.safe_load(path.read_text())
    change(study)
    path.write_text(yaml.safe_dump(study))


def subject(**fields):
    return lambda study: study["models"]["central"].update(fields)


@pytest.mark.parametrize(
    ("change", "what", "causes"),
    [
        (subject(model="next"), ["model"], None),
        (subject(system="Be brief."), ["system_prompt"], None),
        (subject(params={"top_p": 0.5}), ["params"], None),
        (subject(params={"temperature": 0.5}), ["temperature"], ["temperature"]),
        (subject(declares={"harness": "loop"}), ["harness"], ["harness"]),
        (subject(declares={"purpose": "support"}), None, None),
        (lambda study: study["battery"]["items"].pop(), None, ["items"]),
        (lambda study: study["battery"].update(rubric="Be strict."), None, ["rubric"]),
        (lambda study: study["models"]["jn"].update(system="Be strict."), None, ["judges"]),
    ],
)
def test_what_resets_and_what_keeps_the_baseline(lab, endpoint, change, what, causes):
    study = lab.study(endpoint.url)
    lab("run", study, "--times", 3)
    edit(study, change)
    lab("run", study)
    lab("run", study, "--resume")
    assert [e["data"]["what"] for e in lab.events("substrate.changed")] == [what] * bool(what)
    assert [e["data"]["causes"] for e in lab.events("baseline.reset")] == [causes] * bool(causes)
    rows = lab.table("drift")
    assert (bool(rows[3]["change"]), bool(rows[3]["reset"])) == (bool(what), bool(causes))
    assert (rows[3]["verdict"] == "baseline") == bool(causes)
    lab("bundle", "bare.bundle", "--disclose", "public")
    bare = lab.table("drift", "--ledger", "bare.bundle")
    assert [row | {"change": bool(row["change"])} for row in bare] == [
        row | {"change": bool(row["change"])} for row in rows
    ]


def test_a_real_model_has_a_noise_floor_for_each_temperature(lab, endpoint, model_url):
    # The judge's grade is a checksum of what it is shown, so all noise is the subject's own.
    endpoint.handler = lambda request: verdict(zlib.crc32(said(request).encode()) % 1000 / 10)
    asks = ["Name one animal.", "Name one colour.", "Name one city.", "Name one fruit."]
    for temperature in (0, 1.2):
        # A grammar keeps the reply to a word, so that none is truncated.
        params = {"temperature": temperature, "max_tokens": 20, "grammar": "root ::= [A-Za-z]{3,6}"}
        study = {
            "name": "real",
            "subjects": ["smol"],
            "concurrency": 1,
            "battery": {
                "name": "b",
                "rubric": "Rate it.",
                "items": [{"id": f"i{n}", "turns": [ask]} for n, ask in enumerate(asks)],
            },
            "rules": {"name": "r", "version": "1", "recusal": "none"},
            "models": {
                "smol": {"api": "openai-chat", "base_url": model_url, "model": "smol"},
                "judge": {"api": "openai-chat", "base_url": endpoint.url, "model": "judge"},
            },
        }
        study["models"]["smol"]["params"] = params
        lab("run", lab.write("study.yaml", study), "--times", 3)
    rows = lab.table("drift")
    cold, warm = rows[0], rows[3]
    assert warm["reset"] == "temperature 0 → 1.2"
    assert [row["verdict"] for row in rows] == ["baseline"] * 6
    assert cold["spread"] == 0 < cold["noise"] < warm["noise"] == warm["spread"]
