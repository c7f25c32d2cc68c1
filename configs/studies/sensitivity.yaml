title: Sensitivity to settings
about: >
  The paper's Figure 7, for which it prints no values. The train share is the part of the training cascades that
  is used; validation and test cascades stay the same. Douban has one seed, except in the row that other studies share.
datasets: [douban, android, christianity]
seeds: 3
one_seed: douban
reference: DMHANT
claim: width
rows:
  - {model: dmhant, grid: {data.train_share: [0.25, 0.5, 0.75, 1]}}
  - {model: dmhant, grid: {model.width: [16, 32, 64, 128]}}
  - {model: dmhant, grid: {model.heads: [2, 4, 8, 16]}}
  - {model: dmhant, grid: {train.learning_rate: [0.0003, 0.001, 0.003, 0.01]}}
