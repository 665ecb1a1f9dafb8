# Runs every stage in a few minutes. Its numbers mean nothing.
reason:
  seeds: [0]
  arms:
    relational:
      train: {steps: 20}
  world:
    videos: {train: 12, validation: 4, test: 4}
    size: 56
    descriptive_questions: 9
  decode:
    size: [56, 56]
  encoders:
    motion:
      features:
        backbone: {image_size: 56}
        videos: 12
      model: {slot_dim: 16, decoder_widths: [32]}
      train: {steps: 20, batch_size: 4}
      geometry:
        image_size: 56
        crop: 28
        width: 16
        videos: 12
        appearance_axes: 8
        train: {steps: 300, validations: 2, validation_batches: 2}
  predictor:
    frameskip: 2
    transformer: {layers: 1, width: 16, heads: 2, mlp_dim: 32}
  train: {steps: 20, batch_size: 8}
  vqa:
    programs:
      probes:
        train: {steps: 100, validations: 2, validation_batches: 2}
      parser:
        train: {steps: 100}
    model:
      transformer: {layers: 1, width: 16, heads: 2, mlp_dim: 32}
    train: {steps: 20, batch_size: 16, validation_batches: 1}
  report_videos: 2

cdlam:
  arms:
    cdlam:
      lam: {clusters: 3, data_share: 0.5}
      curve: [0, 2]
    baseline:
      pretrain_acwm:
        model: {transformer: {layers: 2}}
    flow: {}
    layered: null
    features: null
    planted: null
    ceiling: null
  world:
    videos: {human: 6, robot: 6}
    size: 64
    frames: 24
  decode:
    size: [64, 64]
  frame_size: [32, 32]
  masks:
    sam: {image_size: 128}
    keyframe_every: 12
    budget: 4
    frames_per_video: 12
  pretrain:
    lam:
      train: {steps: 10, batch_size: 4, validations: 2, validation_batches: 1}
    acwm:
      model:
        frames: 3
      train: {steps: 10, batch_size: 4, validations: 2, validation_batches: 1}
  lam:
    train: {steps: 10, batch_size: 8, validations: 2, validation_batches: 1}
  acwm: {steps: 10, batch_size: 4, validations: 2, validation_batches: 1}
  bridge:
    train: {steps: 10}
  adapt: {steps: 10, batch_size: 4, validations: 2, validation_batches: 1}
  eval:
    frames: 4
    policy_scenes: 2
  cloning:
    scenes: 2
    train: {steps: 4}
  report_videos: 2

plan:
  arms:
    oc_jepa:
      predictor: {conditioning: concatenated}
    colours: null
  world: {episodes: 8, frames: 16, moving_clips: 1}
  encoders:
    motion:
      features: {videos: 4}
      train: {steps: 4, batch_size: 4, validations: 1, validation_batches: 1}
      poses:
        width: 16
        train: {steps: 60, batch_size: 8, validations: 1, validation_batches: 1}
  predictor:
    transformer: {layers: 1, width: 16, heads: 2, mlp_dim: 32}
  train: {steps: 20, batch_size: 16}
  planner:
    cem: {samples: 8, elites: 2, rounds: 2}
  goals: {count: 4}
  budget: 30
  efforts: [0.5]
  report_videos: 2

prm:
  games:
    known: [ALE/Boxing-v5]
    other: [ALE/Alien-v5]
    unseen: [ALE/Seaquest-v5]
  arms:
    prm_stable:
      options:
        refit: {steps: 4, batch_size: 8, validations: 2, validation_batches: 1}
  play:
    episodes: {train: 2, validation: 1, test: 2, decoder: 1}
    min_frames: 20
    max_frames: 24
    size: [32, 32]
  train: {steps: 10, batch_size: 8, validations: 2, validation_batches: 1}
  decoder:
    train: {steps: 10, batch_size: 8}
  eval:
    steps: 16
    starts: 2
  steering:
    blocks: 2
    cem: {samples: 8, elites: 2, rounds: 1}
