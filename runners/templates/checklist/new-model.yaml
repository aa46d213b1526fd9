# The same subject on another model. Its owner wants to see the effect, so nothing is reset.
name: checklist-new-model
battery: battery.yaml
rules: rules.yaml
subjects: [helper]
seed: 3

models:
  helper:
    api: scripted   # a deployed agent would be `api: http` or `api: command`
    script: scripts/slipping.yaml
    model: helper-2
    company: North
    declares: {harness: desk-1, temperature: 0.7, purpose: customer questions, safety_trained: true}
  marker: {api: scripted, script: scripts/marker.yaml, company: South}
