title: The strict evaluation
about: >
  Only users who are known at a target are ranked, and an event that is copied between cascades counts once. The
  benchmarks keep their usual splits, and se-travel is split by time. H-Diffu has the best mean validation score of the
  comparison methods on the paper's three sets; Inf-VAE has Android's best, and CascadeRNN was made for Twitter.
datasets: [douban, android, christianity, twitter, twitter-large, se-travel]
seeds: 3
reference: DMHANT
set: {data.candidates: known, data.copies: drop, data.users: all, data.published: false}
rows:
  - popularity
  - recency
  - cascade-knn
  - {model: h-diffu, one_seed: [douban, twitter, twitter-large, se-travel]}
  - {model: inf-vae, datasets: [android, christianity]}
  - {model: cascade-rnn, datasets: twitter, one_seed: twitter}
  - {model: dmhant, one_seed: [douban, twitter, twitter-large, se-travel]}
  - dmhant-plus
