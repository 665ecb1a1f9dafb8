# CD-LAM against its data, its world model's size and its steps, on top of the small preset.
studies: {efficiency: cdlam}

cdlam:
  seeds: [0, 1, 2]
  cloning: null
  arms:
    cdlam_reseeded: {}  # the same again, under other seeds
    ceiling: null
    layered: null
    flow: null
    features: null
    cdlam:
      curve: [0, 10, 30, 100]
    baseline:
      curve: [0, 10, 30, 100]
    data_4:
      lam: {data_share: 0.04}
    data_20:
      lam: {data_share: 0.2}
    cdlam_large:
      pretrain_acwm:
        model: {transformer: {layers: 4}}
    baseline_large:
      lam:
        objective: {reconstruction: plain, contrast_weight: 0, free_bits: 0, zero_weight: 0}
      pretrain_acwm:
        model: {transformer: {layers: 4}}
