# CD-LAM by the strength of the nuisances, by labelled episodes, and with each objective removed, on top of the small preset.
studies: {debiasing: cdlam}

cdlam:
  seeds: [0, 1, 2]
  cloning: null
  world:
    strengths: [0, 1, 2]
    bodies: {robot: {shake: 0.5}}
  arms:
    cdlam_reseeded: {}  # the same again, under other seeds
    ceiling: null
    layered: null
    flow: null
    features: null
    cdlam_8:  # Stage 3 has the commands of only so many episodes
      robot_episodes: 8
    baseline_8:
      robot_episodes: 8
      lam:
        objective: {reconstruction: plain, contrast_weight: 0, free_bits: 0, zero_weight: 0}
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
