# From the published PRM to prm_stable, a remedy at a time, on top of the small preset.
studies: {remedies: prm}
prm:
  seeds: [0, 1, 2]
  arms:
    prm_stable_reseeded:  # the same again, under other seeds
      system: prm_stable
    # The arms below train the whole ResNet, which is slow, so they take fewer and smaller steps.
    all_steps:
      model: {open_loop: true}
      train: {steps: 900, lr: 4.0e-3, weight_decay: 0, lr_shares: {encoder: 0.003}, validations: 1}
    variance:
      system: prm_stable
      options: {inverse_weight: 0, residual: false, refit: null, keypoints: 0}
      train: {steps: 900, lr: 4.0e-3, weight_decay: 0}
    inverse:
      system: prm_stable
      options: {residual: false, refit: null, keypoints: 0}
      train: {steps: 900, lr: 4.0e-3, weight_decay: 0}
    refit:
      system: prm_stable
      options: {keypoints: 0}
      train: {steps: 900, lr: 4.0e-3, weight_decay: 0}
    keypoints:
      system: prm_stable
      options: {resnet: true}
      train: {steps: 900, lr: 4.0e-3, weight_decay: 0}
