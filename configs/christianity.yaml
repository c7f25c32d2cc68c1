data:
  path: christianity
  users: cascades
  published: true
model:
  name: dmhant
