title: Models of 2023 to 2026
about: >
  With the split by start time, the rules are those of the strict evaluation. The random 80 / 10 / 10 split is the
  one that SIEVE states, with all users as candidates and copies kept. SIEVE also leaves out cascades of fewer than five
  users: Douban and Android have none, but Christianity's stay in. Compare rows within a split only.
datasets: [douban, android, christianity]
seeds: 5
reference: DMHANT
rows:
  - model: sasrec
    grid: &by-start {data.split: [start]}
    set: &strict {data.candidates: known, data.copies: drop, data.users: all, data.published: false}
  - {model: disen-idp, grid: *by-start, set: *strict}
  - {model: rot-diff, grid: *by-start, set: *strict}
  - {model: minds, grid: *by-start, set: *strict}
  - {model: goden, grid: *by-start, set: *strict}
  - {model: pmrca, grid: *by-start, set: *strict}
  - {model: sieve, grid: *by-start, set: *strict}
  - {model: dmhant, grid: *by-start, set: *strict}
  - {model: dmhant-plus, grid: *by-start, set: *strict}
  - model: sasrec
    grid: &at-random {data.split: [random]}
  - {model: disen-idp, grid: *at-random}
  - {model: rot-diff, grid: *at-random}
  - {model: minds, grid: *at-random}
  - {model: goden, grid: *at-random}
  - {model: pmrca, grid: *at-random}
  - {model: sieve, grid: *at-random}
  - {model: dmhant, grid: *at-random}
  - {model: dmhant-plus, grid: *at-random}
