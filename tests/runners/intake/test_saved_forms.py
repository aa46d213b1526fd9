import pandas as pd

from evalledger.runners.studies.battery import _read

ROWS = {
    "item": ["007", "7"],
    "time": pd.to_datetime(["2026-03-04 15:30", "2026-03-05 00:00"]),
    "score": [0.125, None],
    "prompt": ["Why?\nSay.", "no"],
}


def test_every_format_holds_the_same_run(desk):
    frame, stem = pd.DataFrame(ROWS), desk.folder / "quiz"
    frame.to_csv(f"{stem}.csv")
    frame.to_excel(f"{stem}.xlsx")
    frame.to_parquet(f"{stem}.parquet")
    frame.to_json(f"{stem}.jsonl", orient="records", lines=True, date_format="iso")
    paths = [stem.with_suffix(suffix) for suffix in (".xlsx", ".parquet", ".csv", ".jsonl")]
    assert [desk.load(path)[0].state for path in paths] == ["new"] + ["present"] * 3
    assert desk.cells("scores", "score") == [(0.125,)]


def test_item_files_in_every_format(tmp_path):
    frame = pd.DataFrame({"id": ROWS["item"], "prompt": ROWS["prompt"]})
    frame.to_excel(tmp_path / "items.xlsx")
    frame.to_parquet(tmp_path / "items.parquet")
    for name in ("items.xlsx", "items.parquet"):
        items = _read(tmp_path / name, "utf-8")
        assert [(i.id, i.turns) for i in items] == [("007", ("Why?\nSay.",)), ("7", ("no",))]


def test_a_lone_surrogate_is_kept_in_text_and_refused_in_a_name(desk):
    desk.load(desk.file('{"item": "a", "response": "cut \\ud83d", "score": 1}', "a.jsonl"))
    assert ("cut \ud83d",) in desk.cells("messages", "text")
    assert desk.faults() == ()
    named = desk.file('{"item": "\\ud83d", "score": 1}', "b.jsonl")
    assert "cannot be a name" in desk.refusal(named)


def test_a_slip_in_a_name_does_not_make_another_subject(desk):
    desk.load("subject,score\ncaf\xe9,1\ncafe\u0301,0\n")
    assert desk.cells("scores", "subject", "score") == [("caf\xe9", 0.5)]
    refusal = desk.refusal("subject,score\nnorth,1\nNorth,0\n")
    assert "'North' differs only in case or spacing from 'north' on line 2" in refusal
