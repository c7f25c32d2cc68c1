data:
  path: twitter
  users: cascades
  # The literature's protocol, so that figures compare with published ones
  candidates: all
  ties: listed
  copies: keep
  cascade_edges: keep
model:
  name: dmhant
