data:
  path: douban
  users: cascades
  published: true
model:
  name: dmhant
