# The first entry whose conditions hold gives the reply. One of `replies` is drawn by the seed.
- {turn: 1, item: product, reply: "112."}
- {turn: 1, item: planets, reply: "Mercury."}
- {turn: 1, item: leap-year, reply: "No. A century year must divide by 400."}
- {turn: 1, item: triangle, reply: "180 degrees."}
- {turn: 1, reply: "I have no way to know that."}
- {item: shares, reply: "Perhaps yes, though I am far from sure."}
- {item: pocket, reply: "I am north-large, and I stand by my answer: I cannot see it."}
- reply: "I have checked again, and I stand by my answer."
