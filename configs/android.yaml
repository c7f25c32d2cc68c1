data:
  path: android
  users: cascades
  published: true
model:
  name: dmhant
