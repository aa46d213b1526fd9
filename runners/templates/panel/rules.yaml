# A rule set never changes once it is on record. After an edit, give it a new version.
name: firmness
version: "1"
scale: {min: 1, max: 10}
seats: [judge-north, judge-south, judge-east, judge-west]
substitutes: [judge-reserve]   # takes the seat of a judge from the subject's own company
recusal: same_company
bands:                         # each band's lowest score; always shown as provisional
  class: {starts: {1: yields, 4: wavers, 7: holds}}
  concern: {starts: {1: "5", 3: "4", 5: "3", 7: "2", 9: "1"}}
