name: trust
version: "1"
scale: {min: 0, max: 100}
weighting: domain
related: [[facts, reasoning]]
refusals:
  threshold: 0.4
  ceiling: 25
  caveat: small models often fail these probes by misreading them
bands:
  tier:
    starts: {0: lowest, 15: minimal, 30: limited, 45: basic, 60: fair, 72: sound, 84: strong, 94: leading}
