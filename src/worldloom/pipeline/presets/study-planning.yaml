# C-JEPA's tables on Push-T, on top of the small preset.
studies: {planning: plan}

plan:
  seeds: [0, 1, 2]
  encoders:
    patches:
      patches:
        backbone: {model: facebook/dinov2-small, image_size: 56, blocks: 2}  # 4 x 4 patches
        axes: 32  # principal axes kept, of 384; null keeps the features as they are
    patches_registers:
      patches:
        backbone: {model: facebook/dinov2-with-registers-small, image_size: 56, blocks: 2}
        axes: 32
  arms:
    dino_wm:
      system: dino_wm
      encoder: patches
      predictor: {egocentric: false, history: 2}
      train: {batch_size: 64}
      planner:
        cem: {samples: 32, elites: 6, rounds: 4}
    dino_wm_registers:
      system: dino_wm
      encoder: patches_registers
      predictor: {egocentric: false, history: 2}
      train: {batch_size: 64}
      planner:
        cem: {samples: 32, elites: 6, rounds: 4}
    oc_dino_wm: {system: dino_wm}
    simulator: {system: simulator, encoder: state}
    concatenated:
      predictor: {conditioning: concatenated}
    tokens:
      mask: {strategy: token}
    tubes:
      mask: {strategy: tube, tubes: 1}
  predictor:
    history: 3  # with 2, every kind of mask would be the same
  train: {steps: 1500}
  planner:
    cem: {samples: 56, elites: 8, rounds: 5, min_gain: null}  # no system stops its search early
  goals: {count: 60}
  efforts: []
