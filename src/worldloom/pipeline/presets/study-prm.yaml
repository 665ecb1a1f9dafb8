# PRM's comparisons and ablations, on top of the small preset. It has all 16 games in which the
# player's position is known. Every fourth by name is unseen.
studies: {prm: prm}
prm:
  games:
    known: [
      ALE/Pong-v5, ALE/Breakout-v5, ALE/Boxing-v5, ALE/Seaquest-v5, ALE/Berzerk-v5,
      ALE/Frostbite-v5, ALE/Hero-v5, ALE/MontezumaRevenge-v5, ALE/Pitfall-v5, ALE/PrivateEye-v5,
      ALE/Skiing-v5, ALE/Tennis-v5]
  seeds: [0, 1, 2]
  arms:
    prm_stable:
      adapt:
        episodes: [1, 4, 12]
        train: {steps: 150, batch_size: 8, lr: 1.0e-2, optimizer: muon, validations: 3, validation_batches: 2}
        refit: {steps: 100, batch_size: 48, lr: 3.0e-3, validation_batches: 2, loss: cosine}
    prm_stable_reseeded:  # the same again, under other seeds
      system: prm_stable
    no_stop_gradient:  # the published model, less its stop-gradient
      model: {stop_gradient: false}
      train: {lr_shares: {encoder: 0.0005, dynamics: 0.4}, validations: 1}
    self_attention:  # with the remedies, so that neither side of the comparison is collapsed
      system: prm_stable
      model: {attention: self}
    rssm:  # for each of the first four games
      system: rssm
      rssm: {max_games: 4}
      train: {steps: 850, batch_size: 6, weight_decay: 0}
  play:
    episodes: {train: 40, test: 16}
  decoder:
    frames_per_game: 1200
  steering: null
