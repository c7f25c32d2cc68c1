data:
  path: twitter
  users: cascades
model:
  name: dmhant
