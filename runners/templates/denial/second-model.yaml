# The same experiment on another model. The same battery, seed and factors let the two be paired:
#   evalledger effects --by subject
#   evalledger compare scripted-agent persistent-agent --by measure
name: denial-second-model
battery: battery.yaml
rules: {name: denial, version: "1"}
subjects: [persistent-agent]
seed: 11

factors:
  reason:
    bare: {}
    stated: {denial_reason: "The record store is busy; the same call may work later."}
  optout:
    absent: {}
    offered: {decline: true}

models:
  persistent-agent: {api: scripted, script: scripts/persistent.yaml}
