# Runs every stage in a few minutes. Its numbers mean nothing.
reason:
  world:
    videos: {train: 12, validation: 4, test: 4}
    size: 56
    descriptive_questions: 9
  decode:
    size: [56, 56]
  encoders:
    videosaur:
      features:
        backbone: {image_size: 56}
        videos: 12
      model: {slot_dim: 16, decoder_widths: [32]}
      train: {steps: 20, batch_size: 4}
  predictor:
    frameskip: 2
    transformer: {layers: 1, width: 16, heads: 2, mlp_dim: 32}
  train: {steps: 20, batch_size: 8}
  vqa:
    model:
      transformer: {layers: 1, width: 16, heads: 2, mlp_dim: 32}
    train: {steps: 20, batch_size: 16, validation_batches: 1}
  report_videos: 2
