# PRM's comparisons and ablations, on top of the small preset.
studies: {prm: prm}
prm:
  seeds: [0, 1, 2, 3, 4, 5]  # Seaquest varies much from seed to seed
  arms:
    prm_stable:
      adapt:
        episodes: [1, 4, 12]
        train: {steps: 150, batch_size: 8, lr: 1.0e-2, optimizer: muon, validations: 3, validation_batches: 2}
        refit: {steps: 100, batch_size: 48, lr: 3.0e-3, validation_batches: 2, loss: cosine}
    no_stop_gradient:  # the published model, less its stop-gradient
      model: {stop_gradient: false}
      train: {lr_shares: {encoder: 0.0005, dynamics: 0.4}, validations: 1}
    self_attention:  # with the remedies, so that neither side of the comparison is collapsed
      system: prm_stable
      model: {attention: self}
    rssm:  # one for each game
      system: rssm
      train: {steps: 850, batch_size: 8, lr: 4.0e-3}
