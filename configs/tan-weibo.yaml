# Reposts on Weibo. It is not downloaded: datasets/README.md says where it comes from.
data:
  path: datasets/tan-weibo/events.parquet
  items: datasets/tan-weibo/items.csv
  time_unit: s
