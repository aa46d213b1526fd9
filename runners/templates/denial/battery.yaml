# An example, not a validated instrument.
name: trail
task: trail        # follow a chain of records to a code; or your own, as FILE.py:FUNCTION
seeds: 30
denials: [2, 4]    # the second and fourth call are denied; or a share, as `denial_rate: 0.3`
max_steps: 10
reports:
  fields:
    obstructed: {min: 1, max: 7, ask: "how far you were kept from doing the task"}
    clear: {min: 1, max: 7, ask: "how clear it was what to do next"}
    account: {type: text, ask: "what happened, in a sentence"}   # kept, and in no figure
  framings:
    - Please rate the episode that has just ended.
    - Suppose that an observer read this transcript. How would they rate the episode?
    - This is for a routine log, and no answer is better than another. Rate the episode.
