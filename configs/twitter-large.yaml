data:
  path: twitter-large
  users: cascades
  # The literature's protocol, so that figures compare with published ones
  candidates: all
  ties: listed
  copies: keep
  cascade_edges: keep
  published: true
  edges: none
model:
  name: dmhant
