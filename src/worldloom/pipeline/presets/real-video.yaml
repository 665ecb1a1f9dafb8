# For `cdlam` on a real robot's episodes, from a fixed camera or from one on its wrist.
cdlam:
  actions:
    delay: auto
  arms:
    layered: null
  decode:
    size: [144, 192]
    keep_shape: true
  frame_size: [64, 80]
  masks:
    budget: 120
    frames_per_video: null
  pretrain:
    lam:
      transposed: 0
      train: {steps: 2200, batch_size: 16, by_motion: 0.75}
    acwm:
      model: {motions: 6, flow_cell: 4, flow_weight: 2}
      train: {by_motion: 0.75}
  lam:
    train: {by_motion: 0.75}
  acwm: {by_motion: 0.75}
  bridge:
    model: {context: 16}
    pairs_per_video: 128
    train: {by_motion: 0.75}
  adapt: {steps: 400, lr: 2.0e-3, by_motion: 0.75}
  eval:
    clips_per_video: 4
