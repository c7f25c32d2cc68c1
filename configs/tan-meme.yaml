# Sites that quote a phrase. It is not downloaded: datasets/README.md says where it comes from.
data:
  path: datasets/tan-meme/events.parquet
  items: datasets/tan-meme/items.csv
  time_unit: s
