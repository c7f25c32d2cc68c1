title: The comparison methods with their defaults
datasets: [christianity, twitter]
rows:
  [cascade-rnn, topo-lstm, ic-sb, embedded-ic, deep-walk, deep-cas, deep-diffuse, ndm, forest, inf-vae, dyhgcn,
   ce-gcn, h-diffu, ms-hgat]
