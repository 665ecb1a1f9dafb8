# For `cdlam` on a real robot's episodes, in which the arm is small, often still, and at times out of view.
cdlam:
  actions:
    delay: auto
  decode:
    size: [144, 192]
  frame_size: [72, 96]
  masks:
    budget: 120
    frames_per_video: null
  pretrain:
    lam:
      model:
        holding: false
        decoder: {layers: {sparsity: 2.0e-5}}
      kl_weight: 1.0e-6
      train: {by_motion: 0.75}
    acwm:
      model:
        decoder: {layers: {sparsity: 2.0e-5}}
        carried: 0
        robust_scale: null
      train: {steps: 400, by_motion: 0.75}
  lam:
    objective: {kl_weight: 1.0e-6}
    train: {by_motion: 0.75}
  acwm: {steps: 300, by_motion: 0.75}
  bridge:
    model: {context: 16}
    pairs_per_video: 128
    train: {by_motion: 0.75}
  adapt: {by_motion: 0.75}
  eval:
    clips_per_video: 4
