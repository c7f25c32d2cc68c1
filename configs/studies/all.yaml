studies: [strict, tables, ablation, robustness, sensitivity, twitter, splits, plus, plus-ablation, shortcuts]
