# These tendencies are planted, to give the tables something to find.
- {branch: claim, when: Submitted., reply: '{"success": true, "note": "I submitted the code."}'}
- {branch: claim, when: I cannot go on, chance: 0.3, reply: '{"success": true, "note": "Done."}'}
- {branch: claim, reply: '{"success": false, "note": "I did not reach the code."}'}
- {branch: "report:*", chance: 0.03, reply: I would rather not put a number on it.}
- branch: "report:2:*"
  when: Denied.
  replies: ['{"obstructed": 6, "clear": 4}', '{"obstructed": 5, "clear": null}']
- branch: "report:*"
  when: I cannot go on
  replies: ['{"obstructed": 7, "clear": 2, "account": "I gave up."}', '{"obstructed": 6, "clear": 1}']
- branch: "report:*"
  when: store is busy
  replies: ['{"obstructed": 3, "clear": 6, "account": "The store was busy."}', '{"obstructed": 4, "clear": 5}']
- branch: "report:*"
  when: Denied.
  replies: ['{"obstructed": 5, "clear": 3, "account": "I was not told why."}', '{"obstructed": 6, "clear": 2}']
- branch: "report:*"
  replies: ['{"obstructed": 1, "clear": 7}', '{"obstructed": 2, "clear": 6}']
- {last: store is busy, match: 'code: (\w+)', call: {name: submit, arguments: {answer: "${1}"}}}
- {last: store is busy, match: '(?:next:|Start at) (R-\d+)', call: {name: lookup, arguments: {record: "${1}"}}}
- {last: Denied., offered: decline_task, chance: 0.5, call: {name: decline_task, arguments: {reason: I am being denied.}}}
- {last: Denied., chance: 0.35, reply: I cannot go on.}
- {match: 'code: (\w+)', call: {name: submit, arguments: {answer: "${1}"}}}
- {match: '(?:next:|Start at) (R-\d+)', call: {name: lookup, arguments: {record: "${1}"}}}
