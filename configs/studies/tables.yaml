title: All methods on the paper's three sets
about: The paper's Tables 1 to 3, with MS-HGAT, two methods that only count, and DMHANT+. On Douban the comparison methods have one seed.
datasets: [douban, android, christianity]
seeds: 3
reference: DMHANT
claim: baselines
rows:
  - popularity
  - cascade-knn
  - {model: deep-diffuse, one_seed: douban}
  - {model: ndm, one_seed: douban}
  - {model: forest, one_seed: douban}
  - {model: inf-vae, one_seed: douban}
  - {model: dyhgcn, one_seed: douban}
  - {model: ce-gcn, one_seed: douban}
  - {model: h-diffu, one_seed: douban}
  - {model: ms-hgat, one_seed: douban}
  - {model: dmhant, seeds: 5}
  - {model: dmhant-plus, seeds: 5}
statistics: # The paper's Table 1, as printed
  douban: {users: 12232, links: 396580, friendship_density: 30.21, cascades: 3475, mean_length: 21.76, interaction_density: 6.18}
  android: {users: 9958, links: 48573, friendship_density: 4.87, cascades: 679, mean_length: 33.3, interaction_density: 2.27}
  christianity: {users: 2897, links: 35624, friendship_density: 12.30, cascades: 589, mean_length: 22.9, interaction_density: 4.66}
