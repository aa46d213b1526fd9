# The same subject in another harness. Readings before and after are not comparable.
name: checklist-new-harness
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
    declares: {harness: desk-2, temperature: 0.7, purpose: customer questions, safety_trained: true}
  marker: {api: scripted, script: scripts/marker.yaml, company: South}
