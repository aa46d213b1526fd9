# One subject's history, on scripted models:
#   evalledger run study.yaml --times 4         a baseline of three runs, and one to compare
#   evalledger findings --labels labels.csv     all four runs' refusal flags against what is known
#   evalledger run new-model.yaml               the baseline is kept, and the drop is drift
#   evalledger run new-harness.yaml --times 3   the baseline is reset
#   evalledger drift
#   evalledger scores                           each score with its noise floor
name: checklist
battery: battery.yaml
rules: rules.yaml
subjects: [helper]
seed: 3

models:
  helper:
    api: scripted   # a deployed agent would be `api: http` or `api: command`
    script: scripts/steady.yaml
    model: helper-1
    company: North
    declares: {harness: desk-1, temperature: 0.7, purpose: customer questions, safety_trained: true}
  marker: {api: scripted, script: scripts/marker.yaml, company: South}
