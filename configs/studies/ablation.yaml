title: DMHANT without each module
about: The paper's Tables 4 and 5.
datasets: [douban, android, christianity]
seeds: 3
reference: DMHANT
claim: modules
rows:
  - {model: dmhant, label: w/o GCN, set: {model.gcn: false}}
  - {model: dmhant, label: w/o HANT, set: {model.hant: false}}
  - {model: dmhant, label: w/o ATT, set: {model.attention: false}}
  - {model: dmhant, label: w/o Fusion, set: {model.fusion: false}}
  - {model: dmhant, seeds: 5}
