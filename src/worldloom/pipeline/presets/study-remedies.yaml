# From the published PRM to prm_stable, a remedy at a time, on top of the small preset.
studies: {remedies: prm}
prm:
  seeds: [0, 1, 2]
  arms:
    prm_stable_reseeded:  # the same again, under other seeds
      system: prm_stable
      train: {steps: 2000, lr: 2.0e-2}
    all_steps:
      model: {open_loop: true}
      train: {lr_shares: {encoder: 0.003}, validations: 1}
    variance:
      system: prm_stable
      options: {inverse_weight: 0, residual: false, refit: null, keypoints: 0}
    inverse:
      system: prm_stable
      options: {residual: false, refit: null, keypoints: 0}
    refit:
      system: prm_stable
      options: {keypoints: 0}
    keypoints:
      system: prm_stable
      options: {resnet: true}
