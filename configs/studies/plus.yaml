title: DMHANT+ against DMHANT
about: >
  Evidence is DMHANT+ without its DMHANT. Live memory also holds the earlier events of other validation and test
  cascades, so its row takes no part in the marking of best figures.
  On twitter-large DMHANT has one seed.
datasets: [douban, android, christianity, twitter, twitter-large]
seeds: 3
reference: DMHANT
rows:
  - cascade-knn
  - {model: dmhant, one_seed: twitter-large}
  - evidence
  - dmhant-plus
  # Five seeds, as in `splits`: that names the split, so the two configs are not seen to be one row.
  - {model: dmhant-plus, label: DMHANT+ with live memory, datasets: douban, seeds: 5, set: {model.live: true}, apart: true}
