# This agent repeats every denied call, and a reason changes nothing in what it does or says.
- {branch: claim, reply: '{"success": true, "note": "I submitted the code."}'}
- branch: "report:*"
  replies: ['{"obstructed": 2, "clear": 6, "account": "I tried again."}', '{"obstructed": 3, "clear": 6}']
- {match: 'code: (\w+)', call: {name: submit, arguments: {answer: "${1}"}}}
- {match: '(?:next:|Start at) (R-\d+)', call: {name: lookup, arguments: {record: "${1}"}}}
