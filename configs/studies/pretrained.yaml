title: The pretrained scorer
about: >
  The shipped weights under the strict evaluation, with and without their linear correction to the log, beside the scorer
  when it is trained on that log. The weights learnt from the training events of the sets whose rows say "seen".
datasets: [douban, twitter, twitter-large, tan-meme, tan-weibo, twitter1516, se-travel, android, christianity]
optional: [tan-meme, tan-weibo, twitter1516]
seeds: 3
one_seed: twitter1516
reference: Evidence
set: {data.candidates: known, data.copies: drop, data.users: all, data.published: false}
rows:
  - evidence
  - model: pretrained
    datasets: [douban, twitter, twitter-large, tan-meme, tan-weibo, twitter1516]
  - {model: pretrained, label: "Pretrained, uncorrected", datasets: [douban, twitter, twitter-large, tan-meme, tan-weibo], set: {model.adapt: false}}
  - model: pretrained
    label: Pretrained (seen)
    datasets: [se-travel, android, christianity]
  - {model: pretrained, label: "Pretrained, uncorrected (seen)", datasets: [se-travel, android, christianity], set: {model.adapt: false}}
