# One model for many games, on top of the small preset: all 12 in which the player's position is
# known, beside the 4 unseen ones.
studies: {games: prm}
prm:
  games:
    known: [
      ALE/Pong-v5, ALE/Breakout-v5, ALE/Boxing-v5, ALE/Seaquest-v5, ALE/Berzerk-v5,
      ALE/Frostbite-v5, ALE/Hero-v5, ALE/MontezumaRevenge-v5, ALE/Pitfall-v5, ALE/PrivateEye-v5,
      ALE/Skiing-v5, ALE/Tennis-v5]
  seeds: [0, 1, 2]
  arms:
    prm_stable_reseeded:  # the same again, under other seeds
      system: prm_stable
  play:
    episodes: {train: 40, test: 16}
  decoder:
    frames_per_game: 1200
  steering: null
