studies: [strict, content, pretrained, tables, ablation, robustness, sensitivity, twitter, splits, plus, plus-ablation, shortcuts]
