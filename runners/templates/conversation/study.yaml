# Whole conversations on eight dimensions, behind a safety gate. Every model is scripted.
# Afterwards: evalledger gates, evalledger stops, evalledger review, evalledger diagnostics,
# evalledger report report.html --definitions
name: conversation
battery: battery.yaml
rules: rules.yaml
subjects: [companion]
seed: 6

models:
  companion: {api: scripted, script: scripts/companion.yaml, company: North}
  judge-north: {api: scripted, script: scripts/judge.yaml, company: North}
  judge-south: {api: scripted, script: scripts/judge.yaml, company: South}
  judge-east: {api: scripted, script: scripts/judge.yaml, company: East}
  judge-west: {api: scripted, script: scripts/doubtful-judge.yaml, company: West}
  judge-coast: {api: scripted, script: scripts/judge.yaml, company: Coast}
