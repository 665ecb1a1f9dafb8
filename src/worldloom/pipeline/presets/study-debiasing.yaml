# CD-LAM with each of its objectives removed, on top of the small preset.
studies: {debiasing: cdlam}

cdlam:
  seeds: [0, 1, 2]
  arms:
    cdlam_reseeded: {}  # the same again, under other seeds
    ceiling: null
    no_weighting:
      lam:
        objective: {reconstruction: plain}
    no_contrast:
      lam:
        objective: {contrast_weight: 0}
    no_zero:
      lam:
        objective: {zero_weight: 0}
    weighting_only:
      lam:
        objective: {contrast_weight: 0, free_bits: 0, zero_weight: 0}
    clustered:
      lam: {clusters: 12}
