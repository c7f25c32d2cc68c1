# The CascadeRNN write-up's setting: 30 steps after the root, which gives 1,675 test targets.
data:
  path: twitter
  users: cascades
  # The literature's protocol, so that figures compare with published ones
  candidates: all
  ties: listed
  copies: keep
  cascade_edges: keep
  max_length: 31
model:
  name: cascade-rnn
  width: 100
  penalty: 0.001
train:
  epochs: 50
  patience: 10
  batch_size: 64
  learning_rate: 0.01
  average: 0
