studies: [strict, content, pretrained, forecast, recent, protocol, tables, ablation, robustness, sensitivity, twitter, splits, plus, plus-ablation, shortcuts]
