# PRM's comparisons and ablations, on top of the small preset.
studies: {prm: prm}
prm:
  seeds: [0, 1, 2]
  arms:
    prm_stable_reseeded: {}  # the same again, under other seeds
    no_stop_gradient:  # the published model, less its stop-gradient
      model:
        stop_gradient: false
        remedies: {variance_weight: 0, covariance_weight: 0, inverse_weight: 0, residual: false, keypoints: 0}
      train: {lr_shares: {encoder: 0.003}, validations: 1}  # at one rate, it collapses
      refit: null
    self_attention:  # with the remedies, so that neither side of the comparison is collapsed
      model: {attention: self}
    rssm:  # for each known game, with twice the sequences of it that PRM sees
      system: rssm
      train: {steps: 450, batch_size: 6}
