# Retweets of news and rumours. It is not downloaded: datasets/README.md says where it comes from.
data:
  path: datasets/twitter1516/events.parquet
  items: datasets/twitter1516/items.csv
  time_unit: s
