title: The CascadeRNN table
about: >
  Its six methods, DMHANT and DMHANT+, all on the same targets. The published rows were each measured on other
  targets, as their notes say.
datasets: [twitter]
seeds: 3
reference: CascadeRNN
rows:
  - ic-sb
  - deep-walk
  - embedded-ic
  - deep-cas
  - topo-lstm
  - {model: cascade-rnn, seeds: 5}
  - {model: dmhant, seeds: 5}
  - {model: dmhant-plus, seeds: 5}
