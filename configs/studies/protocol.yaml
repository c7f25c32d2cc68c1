title: What the field's habits are worth
about: >
  Each protocol adds one habit of the published code to the one before. From the end symbol on, the step-by-step
  tables use the published accounting. The last step is a diagnosis, not a result: test data picks the epoch, and
  for DMHANT+ also the three weights that mix its parts. Douban has one seed, except in rows that other studies
  share and in their diagnosis.
datasets: [douban, android, christianity]
seeds: 3
one_seed: douban
reference: DMHANT
rows: [dmhant, ms-hgat, dmhant-plus]
protocols:
  strict: {data.candidates: known, data.users: all, data.copies: drop, data.published: false}
  + all users as candidates: {data.candidates: all, data.users: cascades, data.copies: drop, data.published: false}
  + copies: {data.candidates: all, data.users: cascades, data.copies: keep, data.published: false}
  + end symbol and repeat: &literature {data.candidates: all, data.users: cascades, data.copies: keep, data.published: true}
  + epoch picked on test data (a diagnosis): *literature
diagnosis: + epoch picked on test data (a diagnosis)
