title: What text, rhythm and replies add
about: >
  The scorer under the strict evaluation, with all its inputs and with only who joined when and the graph. The latter
  starts from random weights and trains on 250,000 targets. Only se-travel, tan-weibo and tan-meme have text.
datasets: [se-travel, tan-weibo, tan-meme, douban, android, christianity, twitter, twitter-large]
optional: [tan-weibo, tan-meme]
seeds: 3
reference: Evidence
set: {data.candidates: known, data.copies: drop, data.users: all, data.published: false}
rows:
  - evidence
  - model: evidence
    label: Without text
    datasets: [se-travel, tan-weibo, tan-meme]
    seeds: 1
    set: {model.without: [content]}
  - model: evidence
    label: Events and graph only
    set: {model.without: [content, rhythm, replies, attributes], model.start: random, model.train_targets: 250000}
