title: Evidence without each group
about: The evidence model, trained anew without one group of its inputs.
datasets: [douban, android, christianity]
seeds: 1
reference: Evidence
rows:
  - evidence
  - {model: evidence, label: w/o shared, set: {model.without: [shared]}}
  - {model: evidence, label: w/o order, set: {model.without: [order]}}
  - {model: evidence, label: w/o friends, set: {model.without: [friends]}}
  - {model: evidence, label: w/o standing, set: {model.without: [standing]}}
  - {model: evidence, label: w/o activity, set: {model.without: [activity]}}
  - {model: evidence, label: w/o age, set: {model.without: [age]}}
