title: Robustness to false edges
about: >
  The paper's Figure 6, for which it prints no values. Noise is the share of random friendships and of false
  training memberships added to graphs and memories; targets stay as they are. Douban has one seed,
  except in rows that other studies share.
datasets: [douban, android, christianity]
seeds: 3
one_seed: douban
reference: DMHANT
claim: robustness
grid:
  data.noise: [0, 0.1, 0.2, 0.3]
rows:
  - dmhant
  - {model: dmhant, label: DMHANT with dropout, set: {model.drop: features}}
  - dmhant-plus
  - {model: dyhgcn, datasets: [android, christianity]}
  - {model: ce-gcn, datasets: [android, christianity]}
