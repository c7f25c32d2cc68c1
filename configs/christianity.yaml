data:
  path: christianity
  users: cascades
  published: true
  repeat_last: true
model:
  name: dmhant
