title: Models of 2023 to 2026
about: >
  Each model runs under the strict evaluation, and under the protocol that SIEVE states: a random 80 / 10 / 10 split
  of the cascades with five users or more, with all users as candidates and copies kept. SIEVE does not say whether it
  scores an end symbol, so both accountings are given, and its table stands under the more generous one. Compare rows
  within a protocol only. On Douban all but DMHANT+ have one seed.
datasets: [douban, android, christianity]
seeds: 3
reference: DMHANT+
rows:
  - {model: sasrec, one_seed: douban}
  - {model: ms-hgat, one_seed: douban}
  - {model: disen-idp, one_seed: douban}
  - {model: rot-diff, one_seed: douban}
  - {model: minds, one_seed: douban}
  - {model: goden, one_seed: douban}
  - {model: pmrca, one_seed: douban}
  - {model: sieve, one_seed: douban}
  - {model: dmhant, one_seed: douban}
  - dmhant-plus
protocols:
  strict: {data.candidates: known, data.users: all, data.copies: drop, data.published: false}
  SIEVE's protocol: {data.split: random, data.min_length: 5}
