# The papers' sizes and schedules, for GPUs and the full data sets. Epochs are given as steps.
mask:
  num_slots: 4

reason:
  arms:
    cjepa: {system: cjepa}
    oc_jepa: {system: cjepa}
    state: null
    independent: null
  world:
    videos: {train: 9000, validation: 1000, test: 5000}
    size: 196
    fps: 25
    frames: 128
    unseen_frames: 32
    max_objects: 6
    descriptive_questions: 11
    choice_questions: 2
  decode:
    size: [196, 196]
    max_fps: null
    min_frames: 44
  encoder: videosaur
  encoders:
    motion: null
    videosaur:
      system: videosaur
      features:
        backbone: {model: facebook/dinov2-small, image_size: 196, blocks: 12}
        coherent_axes: null
        affinity: keys
        videos: 9000
        frames: 16
        frameskip: 2
        flip: true
      model:
        num_slots: 7
        slot_dim: 128
        clip_frames: 6
        first_iterations: 3
        iterations: 2
        mixer_blocks: 3
        decoder_widths: [1024, 1024, 1024]
        similarity_weight: 0.3
        temperature: 0.15
        clustering_start: false
        drop_duplicates: null
        relink_cosine: null
      train: {steps: 100000, batch_size: 32, lr: 1.0e-4, warmup: 0.02, decay: exponential, final_lr_share: 0.5, clip: 0.05, validations: 50}
    state: null
  predictor:
    history: 6
    future: 10
    frameskip: 2
    normalise: false
    residual: false
    transformer: {layers: 6, width: 128, heads: 16, head_dim: 64, mlp_dim: 2048, dropout: 0.1}
  # 30 epochs of 97 windows in each of 10,000 videos
  train: {steps: 114000, batch_size: 256, lr: 5.0e-4, optimizer: adamw, warmup: 0, final_lr_share: 1, clip: null, validations: 30}
  rollout:
    frames: 32
  vqa:
    programs: null
    model:
      frames: 25
      stride: 5
      tracks: null
      word_gating: false
      word_dim: 14
      head_dim: 128
      normalise: false
      factored_positions: false
      transformer: {layers: 12, width: 144, heads: 8, mlp_dim: 512, dropout: 0.1}
    shuffle_slots: false
    # 400 epochs of 152,572 questions, 256 at a time. A batch here counts each choice as a row.
    train: {steps: 238000, batch_size: 416, lr: 1.0e-3, optimizer: adamw, warmup: 0.1, final_lr_share: 0.01, clip: null, validations: 40, validation_batches: 32}

plan:
  seeds: [0, 1, 2]
  world: {episodes: 18685, frames: 125, steps_per_frame: 1, size: 224, moving_clips: 10000}
  decode:
    size: [196, 196]
    min_frames: 26
  encoder: videosaur
  encoders:
    motion: null
    videosaur:
      system: videosaur
      features:
        backbone: {model: facebook/dinov2-small, image_size: 196, blocks: 12}
        coherent_axes: null
        affinity: keys
        videos: 18700
        frames: 8
        frameskip: 2
        flip: true
      model:
        num_slots: 4
        slot_dim: 128
        clip_frames: 6
        first_iterations: 3
        iterations: 2
        mixer_blocks: 3
        decoder_widths: [1024, 1024, 1024]
        similarity_weight: 0.25
        temperature: 0.25
        clustering_start: false
        drop_duplicates: null
        relink_cosine: null
      train: {steps: 100000, batch_size: 64, lr: 2.0e-4, warmup: 0.02, decay: exponential, final_lr_share: 0.5, clip: 0.05, validations: 50}
    colours: null
  arms:
    colours: null
    cjepa:  # the paper hides 4 of CLEVRER's 7 slots, and 1 of Push-T's 4
      mask: {num_slots: 1}
  predictor:
    history: 3
    egocentric: false
    normalise: false
    residual: false
    transformer: {layers: 6, width: 128, heads: 16, head_dim: 64, mlp_dim: 2048, dropout: 0.1}
  train: {steps: 240000, batch_size: 256, lr: 5.0e-4, optimizer: adamw, warmup: 0, final_lr_share: 1, clip: null, validations: 30}
  planner:
    execute: 5
    shrink_horizon: false
    hold_actions: false
    proprio_weight: 1
    cem: {samples: 300, elites: 30, rounds: 30, min_gain: null, std: 20, min_std: 0.1, limit: 100}
  goals: {count: 150}

# The LAM has the paper's size. Its world model is DreamDojo's, whose weights are not used here, so
# ours is a transformer on pixel patches, and the paper gives no schedule for pretraining either.
cdlam:
  seeds: [0, 1, 2]
  arms:
    ceiling:
      adapt: {steps: 8000, lr: 2.5e-5}
  world:
    videos: {human: 20000, robot: 5000}
    size: 320
    frames: 120
  decode:
    size: [480, 640]
    max_fps: 7.5
    min_frames: 49
  frame_size: [240, 320]
  masks:
    sam: {image_size: 1024}
    keyframe_every: 4
    budget: null
    frames_per_video: null
  pretrain:  # each block replaces the default's, since it names its system
    lam:
      system: cdlam
      model:
        latent_dim: 32
        patch: 16
        encoder: {layers: 24, width: 1024, heads: 16, mlp_dim: 4096}
        decoder:
          video_transformer: {patch: 16, transformer: {layers: 24, width: 1024, heads: 16, mlp_dim: 4096}}
      kl_weight: 1.0e-5
      train: {steps: 100000, batch_size: 32, lr: 1.0e-4, optimizer: adamw, checkpointing: true, validations: 50}
    acwm:
      system: cdlam
      model:
        frames: 12
        decoder:
          video_transformer: {patch: 16, transformer: {layers: 28, width: 1024, heads: 16, mlp_dim: 4096}}
        latent_dropout: 0.1
        sampling_steps: 35
      train: {steps: 100000, batch_size: 11, checkpointing: true, lr: 1.0e-4, optimizer: adamw, validations: 50}
  lam:
    objective: {reconstruction: weighted, foreground_weight: 5, background_weight: 1, contrast_weight: 0.02, zero_margin: 0.05}
    sampler: {labelled_share: 1, videos_per_verb: 3, pairs_per_video: 2}
    train: {steps: 1000, batch_size: 32, lr: 8.0e-6, optimizer: adamw, checkpointing: true, weight_decay: 1.0e-4}
  acwm: {steps: 2000, batch_size: 11, checkpointing: true, lr: 1.0e-5, optimizer: adamw, warmup: 0, final_lr_share: 1}
  bridge:
    model: {width: 256}
    pairs_per_video: 10
    train: {steps: 6000, batch_size: 2048, lr: 1.0e-3, weight_decay: 1.0e-5}
  adapt: {steps: 6000, batch_size: 11, checkpointing: true, lr: 2.5e-5, optimizer: adamw, warmup: 0.167, final_lr_share: 1, weight_decay: 0.1, clip: 5}
  audit:
    pairs_per_video: 40
    shift_pixels: 3
  eval:
    frames: 48

# The paper gives the latent's width, the window and the number of games. The rest is our choice.
prm:
  games:
    known: [
      ALE/Alien-v5, ALE/Jamesbond-v5, ALE/Boxing-v5, ALE/Breakout-v5,
      ALE/Amidar-v5, ALE/Assault-v5, ALE/Asterix-v5, ALE/Asteroids-v5, ALE/Atlantis-v5,
      ALE/BankHeist-v5, ALE/BattleZone-v5, ALE/BeamRider-v5, ALE/Berzerk-v5, ALE/Bowling-v5,
      ALE/Seaquest-v5, ALE/Centipede-v5, ALE/CrazyClimber-v5, ALE/DemonAttack-v5, ALE/DoubleDunk-v5,
      ALE/Enduro-v5, ALE/FishingDerby-v5, ALE/Freeway-v5, ALE/Frostbite-v5, ALE/Gopher-v5,
      ALE/Gravitar-v5, ALE/Hero-v5, ALE/IceHockey-v5, ALE/Krull-v5, ALE/KungFuMaster-v5,
      ALE/NameThisGame-v5, ALE/Phoenix-v5, ALE/Pong-v5, ALE/PrivateEye-v5, ALE/Qbert-v5,
      ALE/RoadRunner-v5, ALE/Robotank-v5, ALE/SpaceInvaders-v5, ALE/StarGunner-v5, ALE/UpNDown-v5,
      ALE/Zaxxon-v5]
  seeds: [0, 1, 2]
  arms:
    prm_stable:
      options:
        refit: {steps: 20000, batch_size: 512, lr: 3.0e-4, optimizer: adamw, validations: 20}
  play:
    episodes: {train: 200, validation: 10, test: 50, decoder: 50}
    max_frames: 1000
    max_lead_in: 30
    size: [96, 96]
  model:
    latent_dim: 256
    encoder: {channels: [32, 64, 128, 256, 256], stem_stride: 1}
    transformer: {layers: 4, width: 256, heads: 8, mlp_dim: 1024}
  rssm: {deterministic_dim: 200, stochastic_dim: 32, channels: 128, max_games: 4}
  train: {steps: 100000, batch_size: 128, lr: 3.0e-4, optimizer: adamw, validations: 50}
  decoder:
    channels: 128
    frames_per_game: 10000
    train: {steps: 20000, batch_size: 256, lr: 1.0e-3, optimizer: adamw}
