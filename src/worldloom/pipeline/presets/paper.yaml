# The papers' networks, sizes and schedules, for GPUs and the full data sets. Epochs are given as steps.
# docs/paper.md lists what still differs. Every setting of a model or its training is stated, even
# where it equals small's, so that tuning small does not change it.
mask: {num_slots: 4, strategy: object, count: fixed, tubes: 4, redraw: true, score_anchor: false, history_weight: 1}

reason:
  seeds: [0, 1, 2]
  arms:
    cjepa: {}
    oc_jepa:
      mask: {num_slots: 0}
    cjepa_up_to:  # the paper's text draws the count, and its tables fix it
      mask: {count: up_to}
    cjepa_savi:
      encoder: savi
      mask: {num_slots: 2}
    oc_jepa_savi:
      encoder: savi
      mask: {num_slots: 0}
    slotformer_savi:
      system: slotformer
      encoder: savi
      predictor:
        transformer: {layers: 4, width: 256, heads: 8, mlp_dim: 1024, activation: relu, attention_norm: true, final_norm: false}
      train: {steps: 455000, batch_size: 64, lr: 2.0e-4, warmup: 0.05, final_lr_share: 0.01, weight_decay: 0}
      image_loss: {weight: 1, share: 1}
    slotformer_savi_no_images:
      system: slotformer
      encoder: savi
      predictor:
        transformer: {layers: 4, width: 256, heads: 8, mlp_dim: 1024, activation: relu, attention_norm: true, final_norm: false}
      train: {steps: 455000, batch_size: 64, lr: 2.0e-4, warmup: 0.05, final_lr_share: 0.01, weight_decay: 0}
    ocvp_seq_savi:
      system: ocvp_seq
      encoder: savi
      predictor:
        residual: true
        transformer: {layers: 2, width: 128, heads: 4, mlp_dim: 256, activation: relu, attention_norm: true}
      train: {steps: 455000, batch_size: 64, lr: 1.0e-4, warmup: 0.167, final_lr_share: 0.01, weight_decay: 0}
      image_loss: {weight: 1, share: 1}
    ocvp_seq_savi_no_images:
      system: ocvp_seq
      encoder: savi
      predictor:
        residual: true
        transformer: {layers: 2, width: 128, heads: 4, mlp_dim: 256, activation: relu, attention_norm: true}
      train: {steps: 455000, batch_size: 64, lr: 1.0e-4, warmup: 0.167, final_lr_share: 0.01, weight_decay: 0}
    state: null
    independent: null
    relational: null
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
    savi:
      system: savi
      features: null
      savi:
        num_slots: 7
        slot_dim: 128
        image_size: 64
        clip_frames: 6
        iterations: 2
        channels: 64
        encoder_kernels: [5, 5, 5, 5]
        encoder_stride: 1
        decoder_kernel: 5
        decoder_strides: [2, 2, 2, 1]
        kl_weight: 1.0e-4
        clustering_start: false
      # 8 epochs of 123 clips in each of 10,000 videos
      train: {steps: 154000, batch_size: 64, lr: 1.0e-4, warmup: 0.025, final_lr_share: 0.01, clip: 0.05, validations: 40}
    state: null
  predictor:
    history: 6
    future: 10
    frameskip: 2
    normalise: false
    residual: false
    geometry_code: null
    # As released, which is the network behind the paper's figures. Its text has heads of 64.
    transformer: {layers: 6, width: 128, heads: 16, mlp_dim: 2048, dropout: 0.1, attention_norm: false}
  # 30 epochs of 97 windows in each of 10,000 videos
  train: {steps: 114000, batch_size: 256, lr: 5.0e-4, optimizer: adamw, warmup: 0, final_lr_share: 1, weight_decay: 0.01, clip: null, validations: 30}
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
    least_type_share: 0
    # 400 epochs of 152,572 questions, 256 at a time. A batch here counts each choice as a row.
    train: {steps: 238000, batch_size: 416, lr: 1.0e-3, optimizer: adamw, warmup: 0.1, final_lr_share: 0.01, clip: null, validations: 40, validation_batches: 32}

plan:
  seeds: [0, 1, 2]
  world: {episodes: 18685, frames: 125, steps_per_frame: 1, size: 224, moving_clips: 10000}
  decode:
    size: [224, 224]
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
    patches:
      patches:
        backbone: {model: facebook/dinov2-small, image_size: 196, blocks: 12}
        axes: null
    patches_registers:
      patches:
        backbone: {model: facebook/dinov2-with-registers-small, image_size: 196, blocks: 12}
        axes: null
    colours: null
  arms:
    cjepa:  # the paper hides 4 of CLEVRER's 7 slots, and 1 of Push-T's 4
      mask: {num_slots: 1}
    oc_jepa:
      mask: {num_slots: 0}
    cjepa_up_to:
      mask: {num_slots: 1, count: up_to}
    dino_wm:
      system: dino_wm
      encoder: patches
      predictor:
        transformer: {width: 404, head_dim: 64, attention_norm: true}
      train: {steps: 1920000, batch_size: 32, lr_shares: {embed_proprio: 1}}
    dino_wm_registers:
      system: dino_wm
      encoder: patches_registers
      predictor:
        transformer: {width: 404, head_dim: 64, attention_norm: true}
      train: {steps: 1920000, batch_size: 32, lr_shares: {embed_proprio: 1}}
    oc_dino_wm:
      system: dino_wm
      predictor:
        transformer: {width: 148, heads: 15, head_dim: 64, attention_norm: true}
      train: {lr_shares: {embed_proprio: 1}}
    colours: null
  predictor:
    history: 3
    frameskip: 5
    conditioning: slots
    egocentric: false
    single_frame_share: 0
    normalise: false
    scale_floor: 0
    residual: false
    transformer: {layers: 6, width: 128, heads: 16, mlp_dim: 2048, dropout: 0.1, attention_norm: false}
  train:  # 30 epochs of 110 windows in each of 18,685 episodes
    steps: 240000
    batch_size: 256
    lr: 5.0e-4
    lr_shares: {embed_proprio: 0.2}
    optimizer: adamw
    warmup: 0
    final_lr_share: 1
    weight_decay: 0.01
    clip: null
    validations: 30
  planner:
    horizon: 5
    execute: 5
    shrink_horizon: false
    hold_actions: false
    path_weight: 0
    proprio_weight: 1
    solver: cem
    observed: current
    pad_history: false
    match_slots: true
    goal_from_current: true
    standardised: true
    cem: {samples: 300, elites: 30, rounds: 30, min_gain: null, std: 1, min_std: 0, limit: null, returns: mean}
  goals: {count: 150, steps_ahead: 25}
  budget: 50
  efforts: []

# The LAM is DreamDojo's network. DreamDojo's world model cannot be imported, so a transformer on
# pixel patches stands in for it. The later stages have the schedules of the paper's 2B model.
cdlam:
  seeds: [0, 1, 2]
  arms:
    dreamdojo:  # the paper's baseline, which has neither Stage 1 nor Stage 2
      lam:
        train: {steps: 0}
      acwm: {steps: 0}
    baseline:  # a stricter one: as many steps as cdlam, on pretraining's objective
      lam:
        objective: {reconstruction: plain, contrast_weight: 0, kl_weight: 1.0e-6, free_bits: 0, zero_weight: 0}
    layered: null
    ceiling:  # the steps of Stages 2 and 3 together
      adapt: {steps: 5000, lr: 2.5e-5, warmup: 0.2}
  world:
    videos: {human: 20000, robot: 5000}
    size: 320
    frames: 120
  decode:
    size: [480, 640]
    fit: crop
    max_fps: 7.5
    keep_shape: false
    min_frames: 49
  frame_size: [240, 320]
  cloning:  # the paper has no such test
    labelled_episodes: 2
    scenes: 200
    train: {steps: 2000, batch_size: 48, lr: 3.0e-3, optimizer: adamw, validations: 1, validation_batches: 1}
  masks:
    sam: {image_size: 1024}
    keyframe_every: 4
    budget: null
    frames_per_video: null
  pretrain:  # each block replaces the default's, since it names its system
    lam:
      system: cdlam
      model: {latent_dim: 32, patch: 16, width: 1024, heads: 16, mlp_dim: 4096, encoder_layers: 24, decoder_layers: 24}
      kl_weight: 1.0e-6
      transposed: 0
      train: {steps: 400000, batch_size: 32, lr: 2.5e-5, optimizer: adamw, warmup: 0, final_lr_share: 1, checkpointing: true, validations: 50}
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
    objective:
      reconstruction: weighted
      foreground_weight: 5
      background_weight: 1
      band: 0
      contrast_weight: 0.02
      contrast: pairs
      contrast_schedule: {starts: 0.15, peaks: 0.4, final_share: 0.25}
      kl_weight: 1.0e-3  # to which the release's rises
      free_bits: 0.5
      zero_weight: 1
      zero_margin: 0.05
      pairs_per_still_pair: 9
    sampler: {labelled_share: 1, videos_per_verb: 3, pairs_per_video: 2}
    data_share: 1
    clusters: null
    train:
      steps: 1000
      batch_size: 32
      lr: 8.0e-6
      lr_shares:
        project: 12.5  # 1e-4, for the contrast's head with its τ and b
        log_scale: 12.5
        bias: 12.5
        lam: 0.0125  # 1e-7, but for the parts below
        lam.encoder.blocks.8-18: 0.025
        lam.encoder.blocks.19-23: 0.0875
        lam.encoder.out: 1
        lam.head: 1
        lam.prompt: 1
      optimizer: adamw
      warmup: 0
      final_lr_share: 1
      weight_decay: 1.0e-4
      clip: 1
      checkpointing: true
  acwm: {steps: 2000, batch_size: 12, checkpointing: true, lr: 1.0e-5, optimizer: adamw, warmup: 0, final_lr_share: 1}
  bridge:
    model: {width: 256, cycle_weight: 3, read_out_weight: 0.3, context: null}
    pairs_per_video: 10
    few_labels: []
    # 300 epochs of 11 pairs in each of 3,500 videos
    train: {steps: 5700, batch_size: 2048, lr: 1.0e-3, warmup: 0, final_lr_share: 1, weight_decay: 1.0e-5, clip: null}
  adapt: {steps: 3000, batch_size: 11, checkpointing: true, lr: 2.5e-5, optimizer: adamw, warmup: 0.333, final_lr_share: 1, weight_decay: 0.1, clip: 5}
  curve: []
  audit:
    pairs_per_video: 40
    shift_pixels: 3
  eval:
    frames: 48
    clips_per_video: 1
    starts: random
    lpips: true

# The paper gives the latent's width, the window, the steps of a test and the number of games. The rest is our choice.
prm:
  games:
    known: [
      ALE/Alien-v5, ALE/Jamesbond-v5, ALE/Boxing-v5, ALE/Breakout-v5,
      ALE/Amidar-v5, ALE/Assault-v5, ALE/Asterix-v5, ALE/Asteroids-v5, ALE/Atlantis-v5,
      ALE/BankHeist-v5, ALE/BattleZone-v5, ALE/BeamRider-v5, ALE/Berzerk-v5, ALE/Bowling-v5,
      ALE/Seaquest-v5, ALE/Centipede-v5, ALE/CrazyClimber-v5, ALE/DemonAttack-v5, ALE/DoubleDunk-v5,
      ALE/Enduro-v5, ALE/FishingDerby-v5, ALE/Kangaroo-v5, ALE/Frostbite-v5, ALE/Gopher-v5,
      ALE/Gravitar-v5, ALE/Hero-v5, ALE/IceHockey-v5, ALE/Krull-v5, ALE/KungFuMaster-v5,
      ALE/NameThisGame-v5, ALE/Phoenix-v5, ALE/Pong-v5, ALE/PrivateEye-v5, ALE/Riverraid-v5,
      ALE/RoadRunner-v5, ALE/Robotank-v5, ALE/SpaceInvaders-v5, ALE/StarGunner-v5, ALE/UpNDown-v5,
      ALE/Zaxxon-v5]
  seeds: [0, 1, 2]
  arms:
    prm_stable: null
    prm:
      train: {lr_shares: {encoder: 1, dynamics: 1}, validations: 1}
    self_attention:
      model: {attention: self}
    no_stop_gradient:
      model: {stop_gradient: false}
    rssm:
      system: rssm
      train: {validations: 50}
  play:
    episodes: {train: 200, validation: 10, test: 50, decoder: 50}
    max_frames: 1000
    max_lead_in: 30
    size: [96, 96]
  model:
    latent_dim: 256
    window: 16
    encoder: {channels: [32, 64, 128, 256, 256], stem_stride: 1}
    transformer: {layers: 4, width: 256, heads: 8, mlp_dim: 1024}
    attention: action_query
    stop_gradient: true
  rssm: {deterministic_dim: 200, stochastic_dim: 32, channels: 128, kl_weight: 0.3, free_nats: 1, plain_encoder: true, max_games: 4}
  # One validation keeps the last weights. The lowest validation loss would mark the most collapsed.
  train: {steps: 100000, batch_size: 128, lr: 3.0e-4, optimizer: adamw, weight_decay: 0, validations: 1, validation_batches: 8}
  decoder:
    channels: 128
    frames_per_game: 10000
    train: {steps: 20000, batch_size: 256, lr: 1.0e-3, optimizer: adamw}
  eval: {steps: 32, context: 1}
