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
sed -i.old 's/^draw: [0-9]*/draw: 4/' checklist/battery.yaml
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
KEPT = {
    "ledger.db": "ledger.sqlite",
    "bundle.zip": "bundle.zip",
    "first.checkpoint": "first.checkpoint",
    "verifier.key": "verifier.key",
}


def main():
    sys.path.insert(0, str(HERE.parent))
    from support.manual import follow

    target = HERE / f"format-{FORMAT}"
    # The signing key is made in this folder, and goes with it.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, text in FILES.items():
            (folder / name).write_text(text)
        follow(STEPS.strip().splitlines(), folder)
        tables = follow([f"evalledger {table} --format json" for table in TABLES], folder)
        target.mkdir(exist_ok=True)
        for name, kept in KEPT.items():
            shutil.copyfile(folder / name, target / kept)
    figures = dict(zip(TABLES, map(json.loads, tables), strict=True))
    (target / "figures.json").write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    main()
