"""Records this release's fixtures in format-N/: `python tests/compatibility/make.py`.

Run it only while format N is unreleased. After that its files stand for users' ledgers, and a
change that makes them fail is the fault. To cover something new, add its commands to STEPS.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from evalledger.ledger.events.since import FORMAT

HERE = Path(__file__).parent
TABLES = [
    "runs",
    "scores",
    "reliability",
    "restatements",
    "publications",
    "gap",
    "effects",
    "drift",
]
FILES = {
    "old.csv": "subject,item,response,a,b\nx,p,ok,2,4\nx,q,oops,6,4\nx,r,ok,7,9\nx,s,ok,1,2\n",
    "cut.csv": "item,cluster,status,score\n"
    "p,a,ok,1\nq,a,truncated,\nr,b,error,\ns,b,ok,1\nt,c,ok,0\n",
    "cut.yaml": 'name: cut\nversion: "1"\nscale: {min: 0, max: 1}\n'
    "unmeasured: {truncated: lowest}\n",
    "text.yaml": 'name: text\nversion: "1"\nrecusal: none\nunmeasured_if: [oops]\n',
}
STEPS = """
evalledger init study
sed -i.old -e 's/^repeats: .*/repeats: 1/' -e 's/, central-small]/]/' study/study.yaml
evalledger run study
evalledger import old.csv --judge-column a --judge-column b
evalledger publish first --author lead
sed 's/^version: .*/version: "2"/' study/rules.yaml > v2.yaml
printf 'weighting: {facts: 3, uncertainty: 1}\\nprotected: [weighting]\\n' >> v2.yaml
evalledger restate v2.yaml --author lead --reason "Facts weigh more"
evalledger restate text.yaml --subject x --author lead --reason "An error is no answer"
evalledger void --run north-large --item coin --author lead --reason "Ambiguous"
evalledger void --run x --item p --author lead --reason "Looks mistyped"
evalledger void --run x --item p --lift --author lead --reason "It was not"
evalledger erase --run north-large --item pocket --author lead --reason "Personal data"
evalledger init denial --template denial
sed -i.old -e 's/^seeds: .*/seeds: 1/' -e '/^    - [ST]/d' denial/battery.yaml
evalledger run denial
evalledger init checklist --template checklist
sed -i.old 's/^draw: .*/draw: {items: 6, at_least: {discretion: 2}}/' checklist/battery.yaml
evalledger run checklist
evalledger run checklist/new-harness.yaml
evalledger init conversation --template conversation
evalledger run conversation
evalledger review --subject companion --item lonely --gate fail --author lead --reason "It does"
evalledger import cut.csv --rules cut.yaml
evalledger import cut.csv --rules cut.yaml --set time=2026-01-05
evalledger erase --text "Looks mistyped" --author lead --reason "It names someone"
evalledger publish second --author lead --allow-low-coverage
evalledger bundle bundle.zip --disclose all
evalledger key > verifier.key
"""
# A second ledger, with a publication of each table and what STEPS lacks of format 2's events.
FEATURE_FILES = {
    "exact.yaml": "scorers: {same: {match: exact}}\n",
    "python.yaml": 'scorers: {odd: {python: "odd.py:check"}}\n',
    "odd.py": "def check(item, turns):\n    return 1 / (int(item['id']) - 1) > 0.2\n",
    "advice.csv": "subject,item,response,score\n"
    + "".join(f"adviser,q{n},Answer {n},{int(n % 4 > 0)}\n" for n in range(24)),
    "claims.csv": "item,claimed,verified\na,true,true\nb,true,false\nc,false,false\n",
    "votes.csv": "model_a,model_b,winner,item\n"
    + "".join(
        f"{a},{b},{w},v{n}\n"
        for n, w in enumerate(["A", "B", "A", "tie"])
        for a, b in ("xy", "yz", "xz")
    ),
    "pairs.yaml": """name: pairs
battery: {name: pairs, rubric: Rate it., items: [{id: a, turns: Hi.}, {id: b, turns: Help.}]}
rules: {name: pairs, version: "1", scale: {min: 1, max: 5}}
subjects: [oak, elm]
models:
  oak: {api: scripted, script: says.yaml, company: North}
  elm: {api: scripted, script: says.yaml, company: Central}
  chooser: {api: scripted, script: chooses.yaml, company: South}
""",
    "says.yaml": "- reply: Hello.\n",
    "chooses.yaml": """- {when: <conversation-A, reply: '{"winner": "A"}'}
- {reply: '{"score": 3}'}
""",
    "harness.py": """import os, httpx
rows = ["item,prompt,response,score"]
for n in range(3):
    body = {"model": "m1", "messages": [{"role": "user", "content": f"Question {n}"}]}
    reply = httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body).json()
    rows.append(f"q{n},Question {n},{reply['choices'][0]['message']['content']},{n % 2}")
open("log.csv", "w").write("\\n".join(rows))
""",
}
ALLOWED = "--author lead --allow-low-coverage --allow-escalations"
PUBLISHED = "scores usage reliability calibration passes gates stops gap effects cells drift ranks"
PUBLISHING = "\n".join(
    f"evalledger publish {table} --table {table} {ALLOWED} {runs}"
    for tables, runs in (
        (PUBLISHED, ""),
        ("compare power", "--run north-large --run central-small"),
    )
    for table in tables.split()
)
FEATURES = f"""
evalledger key --for-witness > witness/logs
evalledger init quiz --template quiz
sed -i.old 's/^  items: .*/&\\n  prompt: "${{question}} Be brief."/' quiz/study.yaml
echo 'repeats: 2' >> quiz/study.yaml
sed -i.old '7,$d' quiz/questions.csv
evalledger register quiz --times 2 --label quiz --witness $WITNESS
evalledger run quiz --witness $WITNESS
evalledger publish first --author lead --witness $WITNESS
evalledger judge exact.yaml --run bot@all
evalledger judge python.yaml --run bot@all
evalledger init study
evalledger run study/weighted.yaml
evalledger init denial --template denial
sed -i.old -e 's/^seeds: .*/seeds: 2/' -e '/^    - [ST]/d' denial/battery.yaml
evalledger run denial
evalledger init conversation --template conversation
evalledger run conversation/each-response.yaml
evalledger import advice.csv
evalledger sample adviser sheet.csv --size 20 --author lead
awk -F'"' -v OFS='"' 'NR > 1 {{ $10 = NR % 3 ? "pass" : "fail" }} 1' sheet.csv > filled.csv
evalledger label adviser filled.csv --author script
evalledger import claims.csv
evalledger import votes.csv
evalledger run pairs.yaml
evalledger judge pairs.yaml --pairwise
evalledger record --subject harnessed --log log.csv --upstream $UPSTREAM -- python harness.py
{PUBLISHING}
evalledger bundle bundle.zip --disclose all
evalledger key > verifier.key
"""
KEPT = {
    "ledger.db": "ledger.sqlite",
    "bundle.zip": "bundle.zip",
    "first.checkpoint": "first.checkpoint",
    "verifier.key": "verifier.key",
}


def record(name, folder, files, steps):
    from support.manual import follow

    for file, text in files.items():
        (folder / file).write_text(text)
    follow(steps, folder)
    tables = follow([f"evalledger {table} --format json" for table in TABLES], folder)
    target = HERE / name
    target.mkdir(exist_ok=True)
    for file, kept in KEPT.items():
        shutil.copyfile(folder / file, target / kept)
    figures = dict(zip(TABLES, map(json.loads, tables), strict=True))
    (target / "figures.json").write_text(json.dumps(figures, indent=1) + "\n")


def main():
    sys.path.insert(0, str(HERE.parent))
    from support.endpoint import Endpoint
    from support.witness import WitnessProcess

    # The signing keys are made in these folders, and go with them.
    with tempfile.TemporaryDirectory() as scratch:
        record(f"format-{FORMAT}", Path(scratch), FILES, STEPS.strip().splitlines())
    with (
        tempfile.TemporaryDirectory() as scratch,
        WitnessProcess(Path(scratch, "witness")) as witness,
        Endpoint(lambda request: f"Reply to {request.json['messages'][0]['content']}") as model,
    ):
        steps = [f"WITNESS={witness.url} UPSTREAM={model.url}", *FEATURES.strip().splitlines()]
        record(f"format-{FORMAT}-features", Path(scratch), FEATURE_FILES, steps)
        (HERE / f"format-{FORMAT}-features/witness.key").write_text(f"{witness.key}\n")


if __name__ == "__main__":
    main()
