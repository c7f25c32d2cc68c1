data:
  path: twitter-large
  users: cascades
  published: true
  repeat_last: true
  edges: none
model:
  name: dmhant
