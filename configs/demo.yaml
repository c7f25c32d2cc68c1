# Simulated cascades: nothing is downloaded.
data:
  path: simulated
model:
  name: dmhant
train:
  epochs: 30
  learning_rate: 0.003
