title: What the shortcuts for speed and size cost
about: >
  Products in bfloat16 and in float32, and the approximations for large data, forced on. A sampled softmax of 1,024
  draws covers a larger share of Douban's users than the default 8,192 do of a million.
datasets: [douban, android, christianity]
seeds: 3
reference: DMHANT
rows:
  - dmhant
  - {model: dmhant, label: In bfloat16, set: {train.precision: bfloat16}}
  - {model: dmhant, label: In float32, set: {train.precision: float32}}
  - {model: dmhant, label: Sampled softmax, datasets: douban, seeds: 1, set: {train.negatives: 1024}}
  - {model: dmhant, label: Graph once in 5 steps, datasets: douban, seeds: 1, set: {train.graph_every: 5}}
  - {model: evidence, datasets: douban, seeds: 1}
  - {model: evidence, label: Evidence with a shortlist, datasets: douban, seeds: 1, set: {model.shortlist: 2048}}
