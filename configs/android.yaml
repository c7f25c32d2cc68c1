data:
  path: android
  users: cascades
  published: true
  repeat_last: true
model:
  name: dmhant
