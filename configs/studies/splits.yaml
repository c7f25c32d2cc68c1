title: Other splits
about: >
  The paper says that it splits at random; its figures fit the split by start time. Each split has its own targets,
  so compare rows within a split only. Live memory also holds the earlier events of other validation and test cascades.
datasets: [douban, android, christianity]
seeds: 5
reference: DMHANT
rows:
  - {model: dmhant, grid: {data.split: [start, random]}}
  - {model: dmhant-plus, grid: {data.split: [start, random]}}
  - {model: dmhant, datasets: douban, grid: {data.split: [time]}}
  - {model: dmhant-plus, datasets: douban, grid: {data.split: [time]}, set: {model.live: false}}
  - model: dmhant-plus
    label: DMHANT+ with live memory
    datasets: douban
    grid: {data.split: [start, time]}
    set: {model.live: true}
    apart: true
