# The released preset on the toy preset's data, to try a set of weights on a CPU. Its numbers mean nothing.
extends: [toy, released]

reason:
  world: {fps: 12.5, frames: 48}  # room for the window of CLEVRER's predictor
  decode: {max_fps: null, min_frames: 44}
  vqa:
    programs: null
    model: {frames: 8, stride: 5, tracks: null, word_gating: false, normalise: false, factored_positions: false}
    shuffle_slots: false

plan:
  planner:  # the authors', with a small search
    execute: 5
    shrink_horizon: false
    hold_actions: false
    proprio_weight: 1
    observed: current
    pad_history: false
    match_slots: true
    goal_from_current: true
    standardised: true
    solver: cem
    cem: {min_gain: null, std: 1, min_std: 0, limit: null, returns: mean}

cdlam:
  decode:
    size: [96, 128]
  frame_size: [48, 64]  # import each LAM with --size 48x64
  pretrain:
    acwm:
      system: cdlam
      model:
        frames: 3
        decoder:
          video_transformer: {patch: 8, transformer: {layers: 1, width: 32, heads: 2, mlp_dim: 64}}
        latent_dropout: 0.1
        sampling_steps: 2
      train: {steps: 10, batch_size: 4, lr: 2.0e-3, validations: 2, validation_batches: 1}
  lam:
    train: {steps: 4, lr: 8.0e-6, optimizer: adamw}
