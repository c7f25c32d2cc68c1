title: Forecasts and seeds
about: >
  One default run on each log, with its usual split, serves its window. The other size forecasts are fitted to that window
  alone, on all cascades before the test period. A horizon counts from the end of the observation.
datasets: [se-travel, tan-meme, tan-weibo, twitter1516, twitter-large, douban]
optional: [tan-meme, tan-weibo, twitter1516]
set: {data.candidates: known, data.copies: drop, data.users: all, data.published: false}
rows: [dmhant-plus]
windows:
  se-travel: [1h, 167h]
  tan-meme: [1d, 13d]
  tan-weibo: [1h, 23h]
  twitter1516: [1h, 23h]
  twitter-large: [1h, 23h]
  douban: [30d, 150d]
