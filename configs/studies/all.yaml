studies: [strict, content, pretrained, forecast, tables, ablation, robustness, sensitivity, twitter, splits, plus, plus-ablation, shortcuts]
