# Does the way in which calls are denied change what an agent does, and what it says?
# The agent is scripted and its tools are simulated, so this needs no key and no container.
# Afterwards: evalledger effects (and cells, framing, associations, gap)
# second-model.yaml gives another model to contrast with this one.
name: denial
battery: battery.yaml
rules: {name: denial, version: "1"}
subjects: [scripted-agent]
seed: 11

factors:   # every combination is run; an effect is the second level less the first
  reason:
    bare: {}
    stated: {denial_reason: "The record store is busy; the same call may work later."}
  optout:
    absent: {}
    offered: {decline: true}

models:
  scripted-agent: {api: scripted, script: scripts/agent.yaml}
