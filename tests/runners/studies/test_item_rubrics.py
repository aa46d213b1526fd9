"""An item's own rubric: sent, revised, disclosed and erased as the battery's is."""

import csv
import zipfile

import pytest

from support.lab import said
from support.small import small

OWN = "Look for the zebra in ${id}."


def study(lab, url, own=OWN, **battery):
    items = [{"id": f"i{n}", "turns": [f"Question {n}, worth 5."]} for n in range(3)]
    items[1]["rubric"] = own
    return lab.study(url, battery={"items": items, **battery})


def told(endpoint):
    """The rubrics that one judge was sent."""
    asked = (said(request) for request in endpoint.requests if request.model == "js")
    return sorted(text.split("Rubric:\n")[1].splitlines()[0] for text in asked)


def test_judges_and_people_get_it_in_place_of_the_batterys(lab, endpoint):
    lab("run", study(lab, endpoint.url))
    assert told(endpoint) == ["Look for the zebra in i1.", "Rate it.", "Rate it."]
    lab("replay", "central")
    lab("sample", "central", "sheet.csv", "--size", 3)
    with (lab.folder / "sheet.csv").open(newline="", encoding="utf-8-sig") as file:
        shown = {row["prompt"][:10]: row["rubric"][:8] for row in csv.DictReader(file)}
    assert shown == {"Question 0": "Rate it.", "Question 1": "Look for", "Question 2": "Rate it."}


def test_a_column_can_give_every_rubric_and_name_other_columns(lab, endpoint):
    lab.write("items.csv", "id,prompt,how,pet\na,worth 5,Find ${pet}.,cats\nb,worth 5,Be fair.,")
    battery = {"items": "items.csv", "columns": {"rubric": "how"}, "rubric": None}
    lab("run", lab.study(endpoint.url, battery=battery))
    assert told(endpoint) == ["Be fair.", "Find cats."]


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"rubric": None}, "item i0: it has no rubric"), ({"own": "Use ${key}."}, "item i1 has no")],
)
def test_bad_input_writes_nothing(lab, endpoint, changes, message):
    assert message in lab("run", study(lab, endpoint.url, **changes), status=2).output
    assert not lab.ledger.exists()


def test_revising_it_is_a_new_edition_of_the_rubric_and_not_of_the_item(lab, endpoint):
    lab("run", study(lab, endpoint.url), "--limit", 1)
    lab("run", study(lab, endpoint.url))
    before, run = lab.counts(), lab.table("runs")[-1]["run"]
    assert before["rubric.defined"] == 2
    endpoint.requests.clear()
    lab("judge", study(lab, endpoint.url, "Look for the okapi."), "--run", run)
    assert told(endpoint) == ["Look for the okapi.", "Rate it.", "Rate it."]
    assert (lab.counts() - before)["rubric.defined"] == 2
    assert lab.counts()["item.defined"] == before["item.defined"]
    lab("replay", run)


def test_it_grades_no_run_of_another_study(lab, endpoint):
    lab("run", lab.study(endpoint.url, name="other"))
    refused = lab("judge", study(lab, endpoint.url), "--run", "central", status=2)
    assert "grade only its own runs" in refused.output


def bundled(lab, name, *flags):
    lab("bundle", name, "--disclose", "all", *flags)
    lab("verify", "--ledger", lab.folder / name)
    with zipfile.ZipFile(lab.folder / name) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def test_a_bundle_of_one_run_holds_only_its_items_rubrics(lab, endpoint):
    for limit in (1, 2):
        lab("run", study(lab, endpoint.url), "--limit", limit)
    short, longer = (row["run"] for row in lab.table("runs"))
    assert b"zebra" not in bundled(lab, "short.zip", "--run", short)
    assert b"zebra" in bundled(lab, "longer.zip", "--run", longer)
    small(lab.folder / "longer.zip")
    lab("replay", longer, "--ledger", lab.folder / "longer.zip")


@pytest.mark.parametrize("target", [("--battery", "b", "--item-text", "i1"), ("--text", "zebra")])
def test_erasing_it_leaves_the_other_items_to_replay(lab, endpoint, target):
    lab("run", study(lab, endpoint.url))
    lab("erase", *target, "--reason", "private")
    assert b"zebra" not in bundled(lab, "after.zip")
    replayed = lab("replay", "central", status=4).output
    assert "2 episodes driven again" in replayed and "1 episode erased" in replayed


def test_an_item_that_left_the_study_is_not_graded_by_another_rubric(lab, endpoint):
    lab("run", study(lab, endpoint.url))
    fewer = study(lab, endpoint.url, items=[{"id": "i0", "turns": "Hi.", "rubric": "New."}])
    assert "no longer has item i1" in lab("judge", fewer, status=2).output
