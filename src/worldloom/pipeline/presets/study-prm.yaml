# PRM's comparisons and ablations on 32 games, on top of the small preset.
studies: {prm: prm}
prm:
  games:
    known: [
      ALE/Alien-v5, ALE/Amidar-v5, ALE/Assault-v5, ALE/Asterix-v5, ALE/Asteroids-v5,
      ALE/Atlantis-v5, ALE/BankHeist-v5, ALE/BattleZone-v5, ALE/BeamRider-v5, ALE/Berzerk-v5,
      ALE/Bowling-v5, ALE/Boxing-v5, ALE/Breakout-v5, ALE/Centipede-v5, ALE/CrazyClimber-v5,
      ALE/DemonAttack-v5, ALE/DoubleDunk-v5, ALE/Enduro-v5, ALE/FishingDerby-v5, ALE/Freeway-v5,
      ALE/Frostbite-v5, ALE/Gopher-v5, ALE/Hero-v5, ALE/IceHockey-v5, ALE/Jamesbond-v5,
      ALE/Krull-v5, ALE/KungFuMaster-v5, ALE/Pong-v5, ALE/Qbert-v5, ALE/Seaquest-v5, ALE/Skiing-v5,
      ALE/SpaceInvaders-v5]
  seeds: [0, 1, 2]
  arms:
    prm_stable:
      options: {refit: {steps: 1200}}
      adapt:
        episodes: [1, 4, 12]
        train: {steps: 150, batch_size: 8, lr: 4.0e-3, optimizer: muon, validations: 3, validation_batches: 2}
        refit: {steps: 100, batch_size: 48, lr: 3.0e-3, optimizer: muon, validations: 4, validation_batches: 2}
    prm_stable_reseeded:  # the same again, under other seeds
      system: prm_stable
      options: {refit: {steps: 1200}}
    prm:
      train: {lr_shares: {encoder: 0.005}}  # the best found for this many steps
    no_stop_gradient:  # the published model, less its stop-gradient
      model: {stop_gradient: false}
      train: {lr_shares: {encoder: 0.005}, validations: 1}
    self_attention:  # with the remedies, so that neither side of the comparison is collapsed
      system: prm_stable
      options: {refit: {steps: 1200}}
      model: {attention: self}
    rssm:  # for each of the first four games, with five times the sequences of it that PRM sees
      system: rssm
      rssm: {max_games: 4}
      train: {steps: 850, batch_size: 6}
  play:
    episodes: {train: 16, test: 6}
  train: {steps: 2700, validation_batches: 11}
  decoder:
    frames_per_game: 1200
    train: {steps: 2000}
