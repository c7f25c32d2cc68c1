data:
  path: twitter-large
  users: cascades
  published: true
  edges: none
model:
  name: dmhant
