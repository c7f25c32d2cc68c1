title: The strict evaluation
about: >
  Only users who are known at a target are ranked, and an event that is copied between cascades counts once. The
  benchmarks keep their usual splits, and se-travel is split by time. Of the comparison methods, RotDiff has the best
  validation score on Douban and Android, DisenIDP on Christianity, and Topo-LSTM on Twitter.
datasets: [douban, android, christianity, twitter, twitter-large, se-travel]
seeds: 3
reference: DMHANT
set: {data.candidates: known, data.copies: drop, data.users: all, data.published: false}
rows:
  - popularity
  - recency
  - cascade-knn
  - {model: rot-diff, one_seed: [douban, twitter, twitter-large, se-travel]}
  - {model: disen-idp, datasets: [android, christianity]}
  - {model: topo-lstm, datasets: twitter}
  - {model: dmhant, one_seed: [douban, twitter, twitter-large, se-travel]}
  - dmhant-plus
