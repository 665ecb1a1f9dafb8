# The graph. In each `deps`, the entries from stages/ on are the stage's code: `make deps` writes them.
stages:
  reason_params:
    cmd: PYTHONPATH=src python stages/reason/params.py
    params: [params.yaml: ]
    outs: [data/reason/params_checked.json]
    deps: [
      stages/reason/params.py, src/worldloom/cjepa/aloe.py, src/worldloom/cjepa/arms.py,
      src/worldloom/cjepa/batching.py, src/worldloom/cjepa/config.py, src/worldloom/cjepa/masking.py,
      src/worldloom/cjepa/mirroring.py, src/worldloom/cjepa/parser_config.py, src/worldloom/cjepa/predictor.py,
      src/worldloom/cjepa/reasoner_config.py, src/worldloom/cjepa/rollout.py, src/worldloom/cjepa/track_tokens.py,
      src/worldloom/cjepa/vqa_config.py, src/worldloom/motion/flow.py, src/worldloom/motion/masks.py,
      src/worldloom/motion/sam2.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py,
      src/worldloom/nn/kernels.py, src/worldloom/nn/layers.py, src/worldloom/nn/normaliser.py,
      src/worldloom/nn/pixels.py, src/worldloom/nn/pretrained.py, src/worldloom/pipeline/errors.py,
      src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py,
      src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py, src/worldloom/programs/executor.py,
      src/worldloom/programs/grammar.py, src/worldloom/programs/guessing.py, src/worldloom/programs/operators.py,
      src/worldloom/programs/scene.py, src/worldloom/recipes/reason/params.py, src/worldloom/recipes/reason/paths.py,
      src/worldloom/recipes/shared.py, src/worldloom/slots/annotated_slots.py, src/worldloom/slots/colour_slots.py,
      src/worldloom/slots/dinov2.py, src/worldloom/slots/encoders.py, src/worldloom/slots/features.py,
      src/worldloom/slots/geometry.py, src/worldloom/slots/patch_tokens.py, src/worldloom/slots/refined/appearance.py,
      src/worldloom/slots/refined/collages.py, src/worldloom/slots/refined/config.py,
      src/worldloom/slots/refined/encoder.py, src/worldloom/slots/refined/mask_network.py,
      src/worldloom/slots/refined/moving_objects.py, src/worldloom/slots/refined/slot_assignment.py,
      src/worldloom/slots/refined/training.py, src/worldloom/slots/sam2_objects/discovery.py,
      src/worldloom/slots/sam2_objects/encoder.py, src/worldloom/slots/sam2_objects/prompting.py,
      src/worldloom/slots/sam2_objects/regions.py, src/worldloom/slots/sam2_objects/track_merging.py,
      src/worldloom/slots/sam2_objects/tracking.py, src/worldloom/slots/savi/encoder.py,
      src/worldloom/slots/slot_attention.py, src/worldloom/slots/videosaur/config.py,
      src/worldloom/slots/videosaur/duplicate_slots.py, src/worldloom/slots/videosaur/encoder.py,
      src/worldloom/slots/videosaur/model.py, src/worldloom/slots/videosaur/relinking.py,
      src/worldloom/slots/videosaur/training.py, src/worldloom/sources/decoding.py, src/worldloom/sources/folders.py,
      src/worldloom/sources/recordings.py, src/worldloom/sources/splits.py, src/worldloom/sources/video.py,
      src/worldloom/store/checkpoints.py, src/worldloom/store/episodes.py, src/worldloom/store/folders.py,
      src/worldloom/store/parts.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py,
      src/worldloom/store/video_files.py, src/worldloom/training/config.py, src/worldloom/training/hardware.py,
      src/worldloom/training/loop.py, src/worldloom/training/optimiser.py, src/worldloom/training/resizing.py,
      src/worldloom/training/snapshots.py, src/worldloom/training/windows.py,
      src/worldloom/worlds/collisions/dataset.py, src/worldloom/worlds/collisions/drawing.py,
      src/worldloom/worlds/collisions/physics.py, src/worldloom/worlds/collisions/programs.py,
      src/worldloom/worlds/collisions/questions.py]

  reason_data:
    cmd: PYTHONPATH=src python stages/reason/data.py
    params: [seed, reason.source, reason.world]
    outs: [data/reason/world]
    deps: [
      data/reason/params_checked.json,
      stages/reason/data.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
      src/worldloom/pipeline/stage.py, src/worldloom/programs/executor.py, src/worldloom/programs/grammar.py,
      src/worldloom/programs/guessing.py, src/worldloom/programs/operators.py, src/worldloom/programs/scene.py,
      src/worldloom/recipes/reason/paths.py, src/worldloom/store/folders.py, src/worldloom/store/video_files.py,
      src/worldloom/worlds/collisions/dataset.py, src/worldloom/worlds/collisions/drawing.py,
      src/worldloom/worlds/collisions/physics.py, src/worldloom/worlds/collisions/programs.py,
      src/worldloom/worlds/collisions/questions.py]

  reason_decode:
    cmd: PYTHONPATH=src python stages/reason/decode.py
    params: [seed, split, video, reason.source, reason.decode]
    outs: [data/reason/decoded]
    deps: [
      data/reason/params_checked.json, "${reason.source}",
      stages/reason/decode.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
      src/worldloom/pipeline/stage.py, src/worldloom/programs/scene.py, src/worldloom/recipes/reason/paths.py,
      src/worldloom/sources/annotations.py, src/worldloom/sources/clevrer.py, src/worldloom/sources/decoding.py,
      src/worldloom/sources/events.py, src/worldloom/sources/folders.py, src/worldloom/sources/frames.py,
      src/worldloom/sources/ingest.py, src/worldloom/sources/question_files.py, src/worldloom/sources/recordings.py,
      src/worldloom/sources/splits.py, src/worldloom/sources/video.py, src/worldloom/store/folders.py,
      src/worldloom/store/parts.py, src/worldloom/store/questions.py, src/worldloom/store/sequences.py,
      src/worldloom/store/shards.py]

  reason_features:
    foreach: ${reason.encoders}
    do:
      cmd: PYTHONPATH=src python stages/reason/features.py ${key}
      params: [seed, hardware, "reason.encoders.${key}.features"]
      outs: ["data/reason/features/${key}"]
      deps: [
        data/reason/decoded/episodes,
        stages/reason/features.py, src/worldloom/nn/kernels.py, src/worldloom/nn/pretrained.py,
        src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py,
        src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
        src/worldloom/recipes/reason/paths.py, src/worldloom/slots/dinov2.py, src/worldloom/slots/features.py,
        src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py, src/worldloom/store/parts.py,
        src/worldloom/store/sequences.py, src/worldloom/store/shards.py, src/worldloom/training/hardware.py]

  reason_encoder:
    foreach: ${reason.encoders}
    do:
      cmd: PYTHONPATH=src python stages/reason/encoder.py ${key}
      params: [seed, hardware, "reason.encoders.${key}"]
      outs: ["data/reason/encoders/${key}"]
      plots: ["reports/reason/curves/encoder/${key}/plots/metrics": {x: step}]
      deps: [
        data/reason/decoded/episodes, "data/reason/features/${key}",
        stages/reason/encoder.py, src/worldloom/motion/flow.py, src/worldloom/motion/masks.py,
        src/worldloom/motion/sam2.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py,
        src/worldloom/nn/kernels.py, src/worldloom/nn/layers.py, src/worldloom/nn/pixels.py,
        src/worldloom/nn/pretrained.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
        src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
        src/worldloom/pipeline/stage.py, src/worldloom/programs/scene.py, src/worldloom/recipes/reason/paths.py,
        src/worldloom/slots/annotated_slots.py, src/worldloom/slots/colour_slots.py, src/worldloom/slots/dinov2.py,
        src/worldloom/slots/encoders.py, src/worldloom/slots/features.py, src/worldloom/slots/geometry.py,
        src/worldloom/slots/patch_tokens.py, src/worldloom/slots/refined/appearance.py,
        src/worldloom/slots/refined/collages.py, src/worldloom/slots/refined/config.py,
        src/worldloom/slots/refined/encoder.py, src/worldloom/slots/refined/mask_network.py,
        src/worldloom/slots/refined/moving_objects.py, src/worldloom/slots/refined/slot_assignment.py,
        src/worldloom/slots/refined/training.py, src/worldloom/slots/sam2_objects/discovery.py,
        src/worldloom/slots/sam2_objects/encoder.py, src/worldloom/slots/sam2_objects/prompting.py,
        src/worldloom/slots/sam2_objects/regions.py, src/worldloom/slots/sam2_objects/track_merging.py,
        src/worldloom/slots/sam2_objects/tracking.py, src/worldloom/slots/savi/encoder.py,
        src/worldloom/slots/slot_attention.py, src/worldloom/slots/videosaur/config.py,
        src/worldloom/slots/videosaur/duplicate_slots.py, src/worldloom/slots/videosaur/encoder.py,
        src/worldloom/slots/videosaur/model.py, src/worldloom/slots/videosaur/relinking.py,
        src/worldloom/slots/videosaur/training.py, src/worldloom/store/checkpoints.py, src/worldloom/store/episodes.py,
        src/worldloom/store/folders.py, src/worldloom/store/parts.py, src/worldloom/store/sequences.py,
        src/worldloom/store/shards.py, src/worldloom/training/config.py, src/worldloom/training/hardware.py,
        src/worldloom/training/loop.py, src/worldloom/training/optimiser.py, src/worldloom/training/resizing.py,
        src/worldloom/training/snapshots.py, src/worldloom/training/windows.py]

  reason_slots:
    foreach: ${reason.encoders}
    do:
      cmd: PYTHONPATH=src python stages/reason/slots.py ${key}
      params: [hardware]
      outs: ["data/reason/slots/${key}"]
      deps: [
        data/reason/decoded/episodes, data/reason/decoded/annotations, "data/reason/encoders/${key}",
        stages/reason/slots.py, src/worldloom/motion/flow.py, src/worldloom/motion/masks.py,
        src/worldloom/motion/sam2.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py,
        src/worldloom/nn/kernels.py, src/worldloom/nn/layers.py, src/worldloom/nn/pixels.py,
        src/worldloom/nn/pretrained.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
        src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
        src/worldloom/pipeline/stage.py, src/worldloom/programs/scene.py, src/worldloom/recipes/reason/paths.py,
        src/worldloom/slots/annotated_slots.py, src/worldloom/slots/colour_slots.py, src/worldloom/slots/dinov2.py,
        src/worldloom/slots/encoders.py, src/worldloom/slots/extraction.py, src/worldloom/slots/features.py,
        src/worldloom/slots/geometry.py, src/worldloom/slots/patch_tokens.py, src/worldloom/slots/refined/appearance.py,
        src/worldloom/slots/refined/collages.py, src/worldloom/slots/refined/config.py,
        src/worldloom/slots/refined/encoder.py, src/worldloom/slots/refined/mask_network.py,
        src/worldloom/slots/refined/moving_objects.py, src/worldloom/slots/refined/slot_assignment.py,
        src/worldloom/slots/refined/training.py, src/worldloom/slots/sam2_objects/discovery.py,
        src/worldloom/slots/sam2_objects/encoder.py, src/worldloom/slots/sam2_objects/prompting.py,
        src/worldloom/slots/sam2_objects/regions.py, src/worldloom/slots/sam2_objects/track_merging.py,
        src/worldloom/slots/sam2_objects/tracking.py, src/worldloom/slots/savi/encoder.py,
        src/worldloom/slots/slot_attention.py, src/worldloom/slots/videosaur/config.py,
        src/worldloom/slots/videosaur/duplicate_slots.py, src/worldloom/slots/videosaur/encoder.py,
        src/worldloom/slots/videosaur/model.py, src/worldloom/slots/videosaur/relinking.py,
        src/worldloom/slots/videosaur/training.py, src/worldloom/store/checkpoints.py, src/worldloom/store/episodes.py,
        src/worldloom/store/folders.py, src/worldloom/store/parts.py, src/worldloom/store/sequences.py,
        src/worldloom/store/shards.py, src/worldloom/training/config.py, src/worldloom/training/hardware.py,
        src/worldloom/training/loop.py, src/worldloom/training/optimiser.py, src/worldloom/training/resizing.py,
        src/worldloom/training/snapshots.py, src/worldloom/training/windows.py]

  reason_grade:
    foreach: ${reason.encoders}
    do:
      cmd: PYTHONPATH=src python stages/reason/grade.py ${key}
      outs: ["data/reason/grades/${key}.parquet", "data/reason/objects/${key}"]
      deps: [
        data/reason/decoded/truth, "data/reason/encoders/${key}", "data/reason/slots/${key}",
        stages/reason/grade.py, src/worldloom/motion/flow.py, src/worldloom/motion/masks.py,
        src/worldloom/motion/sam2.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py,
        src/worldloom/nn/kernels.py, src/worldloom/nn/layers.py, src/worldloom/nn/pixels.py,
        src/worldloom/nn/pretrained.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
        src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
        src/worldloom/pipeline/stage.py, src/worldloom/programs/scene.py, src/worldloom/recipes/reason/paths.py,
        src/worldloom/slots/annotated_slots.py, src/worldloom/slots/colour_slots.py, src/worldloom/slots/dinov2.py,
        src/worldloom/slots/encoders.py, src/worldloom/slots/features.py, src/worldloom/slots/geometry.py,
        src/worldloom/slots/grade_slots.py, src/worldloom/slots/grading.py, src/worldloom/slots/patch_tokens.py,
        src/worldloom/slots/refined/appearance.py, src/worldloom/slots/refined/collages.py,
        src/worldloom/slots/refined/config.py, src/worldloom/slots/refined/encoder.py,
        src/worldloom/slots/refined/mask_network.py, src/worldloom/slots/refined/moving_objects.py,
        src/worldloom/slots/refined/slot_assignment.py, src/worldloom/slots/refined/training.py,
        src/worldloom/slots/sam2_objects/discovery.py, src/worldloom/slots/sam2_objects/encoder.py,
        src/worldloom/slots/sam2_objects/prompting.py, src/worldloom/slots/sam2_objects/regions.py,
        src/worldloom/slots/sam2_objects/track_merging.py, src/worldloom/slots/sam2_objects/tracking.py,
        src/worldloom/slots/savi/encoder.py, src/worldloom/slots/slot_attention.py,
        src/worldloom/slots/videosaur/config.py, src/worldloom/slots/videosaur/duplicate_slots.py,
        src/worldloom/slots/videosaur/encoder.py, src/worldloom/slots/videosaur/model.py,
        src/worldloom/slots/videosaur/relinking.py, src/worldloom/slots/videosaur/training.py,
        src/worldloom/stats/linear_probe.py, src/worldloom/store/checkpoints.py, src/worldloom/store/episodes.py,
        src/worldloom/store/folders.py, src/worldloom/store/parts.py, src/worldloom/store/sequences.py,
        src/worldloom/store/shards.py, src/worldloom/training/config.py, src/worldloom/training/hardware.py,
        src/worldloom/training/loop.py, src/worldloom/training/optimiser.py, src/worldloom/training/resizing.py,
        src/worldloom/training/snapshots.py, src/worldloom/training/windows.py]

  reason_published:
    foreach: ${reason.published_slots}
    do:
      cmd: PYTHONPATH=src python stages/reason/published.py ${key}
      params: ["reason.published_slots.${key}"]
      outs: ["data/reason/slots/${key}", "data/reason/encoders/${key}", "data/reason/grades/${key}.parquet",
        "data/reason/objects/${key}", "data/reason/probes/${key}"]
      deps: [
        data/reason/decoded/episodes, "${item}",
        stages/reason/published.py, src/worldloom/motion/flow.py, src/worldloom/motion/masks.py,
        src/worldloom/motion/sam2.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py,
        src/worldloom/nn/kernels.py, src/worldloom/nn/layers.py, src/worldloom/nn/pixels.py,
        src/worldloom/nn/pretrained.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
        src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
        src/worldloom/pipeline/stage.py, src/worldloom/programs/scene.py, src/worldloom/recipes/reason/paths.py,
        src/worldloom/slots/annotated_slots.py, src/worldloom/slots/colour_slots.py, src/worldloom/slots/dinov2.py,
        src/worldloom/slots/encoders.py, src/worldloom/slots/features.py, src/worldloom/slots/geometry.py,
        src/worldloom/slots/grade_slots.py, src/worldloom/slots/grading.py, src/worldloom/slots/patch_tokens.py,
        src/worldloom/slots/refined/appearance.py, src/worldloom/slots/refined/collages.py,
        src/worldloom/slots/refined/config.py, src/worldloom/slots/refined/encoder.py,
        src/worldloom/slots/refined/mask_network.py, src/worldloom/slots/refined/moving_objects.py,
        src/worldloom/slots/refined/slot_assignment.py, src/worldloom/slots/refined/training.py,
        src/worldloom/slots/sam2_objects/discovery.py, src/worldloom/slots/sam2_objects/encoder.py,
        src/worldloom/slots/sam2_objects/prompting.py, src/worldloom/slots/sam2_objects/regions.py,
        src/worldloom/slots/sam2_objects/track_merging.py, src/worldloom/slots/sam2_objects/tracking.py,
        src/worldloom/slots/savi/encoder.py, src/worldloom/slots/slot_attention.py,
        src/worldloom/slots/videosaur/config.py, src/worldloom/slots/videosaur/duplicate_slots.py,
        src/worldloom/slots/videosaur/encoder.py, src/worldloom/slots/videosaur/model.py,
        src/worldloom/slots/videosaur/relinking.py, src/worldloom/slots/videosaur/training.py,
        src/worldloom/sources/arrays.py, src/worldloom/sources/folders.py, src/worldloom/sources/slot_pickles.py,
        src/worldloom/stats/linear_probe.py, src/worldloom/store/checkpoints.py, src/worldloom/store/episodes.py,
        src/worldloom/store/folders.py, src/worldloom/store/parts.py, src/worldloom/store/sequences.py,
        src/worldloom/store/shards.py, src/worldloom/training/config.py, src/worldloom/training/hardware.py,
        src/worldloom/training/loop.py, src/worldloom/training/optimiser.py, src/worldloom/training/resizing.py,
        src/worldloom/training/snapshots.py, src/worldloom/training/windows.py]

  reason_probes:
    foreach: ${reason.encoders}
    do:
      cmd: PYTHONPATH=src python stages/reason/probes.py ${key}
      params: [seed, hardware, reason.vqa]
      outs: ["data/reason/probes/${key}"]
      plots: ["reports/reason/curves/probes/${key}/plots/metrics": {x: step}]
      deps: [
        data/reason/decoded/questions, data/reason/decoded/annotations, "data/reason/slots/${key}",
        stages/reason/probes.py, src/worldloom/cjepa/alignment.py, src/worldloom/cjepa/aloe.py,
        src/worldloom/cjepa/autoregressive.py, src/worldloom/cjepa/config.py, src/worldloom/cjepa/imagination.py,
        src/worldloom/cjepa/masking.py, src/worldloom/cjepa/mirroring.py, src/worldloom/cjepa/pair_term.py,
        src/worldloom/cjepa/parser.py, src/worldloom/cjepa/parser_config.py, src/worldloom/cjepa/predictor.py,
        src/worldloom/cjepa/predictors.py, src/worldloom/cjepa/probe_inputs.py, src/worldloom/cjepa/probes.py,
        src/worldloom/cjepa/program_answers.py, src/worldloom/cjepa/reasoner.py, src/worldloom/cjepa/reasoner_config.py,
        src/worldloom/cjepa/relational.py, src/worldloom/cjepa/track_tokens.py, src/worldloom/cjepa/train_parser.py,
        src/worldloom/cjepa/train_reasoner.py, src/worldloom/cjepa/vqa_config.py, src/worldloom/cjepa/vqa_scores.py,
        src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py, src/worldloom/nn/kernels.py,
        src/worldloom/nn/layers.py, src/worldloom/nn/normaliser.py, src/worldloom/pipeline/errors.py,
        src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py,
        src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py, src/worldloom/programs/executor.py,
        src/worldloom/programs/grammar.py, src/worldloom/programs/guessing.py, src/worldloom/programs/operators.py,
        src/worldloom/programs/scene.py, src/worldloom/programs/sketches.py, src/worldloom/recipes/reason/answering.py,
        src/worldloom/recipes/reason/paths.py, src/worldloom/slots/geometry.py, src/worldloom/stats/constant.py,
        src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py, src/worldloom/store/questions.py,
        src/worldloom/store/sequences.py, src/worldloom/store/shards.py, src/worldloom/training/config.py,
        src/worldloom/training/hardware.py, src/worldloom/training/loop.py, src/worldloom/training/optimiser.py,
        src/worldloom/training/snapshots.py]

  # An arm's file holds a digest of its slots, so later stages reach the right slots through it.
  reason_arm:
    foreach: ${reason.arms}
    do:
      cmd: PYTHONPATH=src python stages/reason/arm.py ${key}
      params: [mask, reason.encoder, reason.predictor, reason.train, "reason.arms.${key}"]
      outs: ["data/reason/arms/${key}.json"]
      deps: [
        data/reason/slots, data/reason/grades,
        stages/reason/arm.py, src/worldloom/cjepa/arms.py, src/worldloom/cjepa/config.py, src/worldloom/nn/config.py,
        src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py,
        src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py, src/worldloom/recipes/reason/paths.py,
        src/worldloom/store/folders.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py,
        src/worldloom/training/config.py]

  reason_train:
    matrix: {arm: "${reason.arms}", seed: "${reason.seeds}"}
    cmd: PYTHONPATH=src python stages/reason/train.py ${item.arm} ${item.seed}
    params: [hardware]
    outs: ["data/reason/predictors/${item.arm}-${item.seed}"]
    plots: ["reports/reason/curves/train/${item.arm}-${item.seed}/plots/metrics": {x: step}]
    deps: [
      "data/reason/arms/${item.arm}.json",
      stages/reason/train.py, src/worldloom/cjepa/arms.py, src/worldloom/cjepa/autoregressive.py,
      src/worldloom/cjepa/config.py, src/worldloom/cjepa/masking.py, src/worldloom/cjepa/mirroring.py,
      src/worldloom/cjepa/pair_term.py, src/worldloom/cjepa/predictor.py, src/worldloom/cjepa/relational.py,
      src/worldloom/cjepa/train_predictor.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py,
      src/worldloom/nn/kernels.py, src/worldloom/nn/layers.py, src/worldloom/nn/normaliser.py,
      src/worldloom/nn/pixels.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
      src/worldloom/pipeline/stage.py, src/worldloom/recipes/reason/paths.py, src/worldloom/slots/geometry.py,
      src/worldloom/slots/savi/encoder.py, src/worldloom/slots/slot_attention.py, src/worldloom/store/checkpoints.py,
      src/worldloom/store/episodes.py, src/worldloom/store/folders.py, src/worldloom/store/sequences.py,
      src/worldloom/store/shards.py, src/worldloom/training/config.py, src/worldloom/training/hardware.py,
      src/worldloom/training/loop.py, src/worldloom/training/optimiser.py, src/worldloom/training/resizing.py,
      src/worldloom/training/snapshots.py, src/worldloom/training/windows.py]

  reason_rollout:
    matrix: {arm: "${reason.arms}", seed: "${reason.seeds}"}
    cmd: PYTHONPATH=src python stages/reason/rollout.py ${item.arm} ${item.seed}
    params: [hardware, reason.rollout]
    outs: ["data/reason/rollouts/${item.arm}-${item.seed}"]
    deps: [
      data/reason/decoded/questions, data/reason/objects, "data/reason/arms/${item.arm}.json",
      "data/reason/predictors/${item.arm}-${item.seed}",
      stages/reason/rollout.py, src/worldloom/cjepa/autoregressive.py, src/worldloom/cjepa/batching.py,
      src/worldloom/cjepa/config.py, src/worldloom/cjepa/interventions.py, src/worldloom/cjepa/masking.py,
      src/worldloom/cjepa/mirroring.py, src/worldloom/cjepa/pair_term.py, src/worldloom/cjepa/pixel_errors.py,
      src/worldloom/cjepa/predictor.py, src/worldloom/cjepa/predictors.py, src/worldloom/cjepa/relational.py,
      src/worldloom/cjepa/rollout.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py,
      src/worldloom/nn/kernels.py, src/worldloom/nn/layers.py, src/worldloom/nn/normaliser.py,
      src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py,
      src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
      src/worldloom/recipes/reason/paths.py, src/worldloom/slots/geometry.py, src/worldloom/store/checkpoints.py,
      src/worldloom/store/folders.py, src/worldloom/store/questions.py, src/worldloom/store/sequences.py,
      src/worldloom/store/shards.py, src/worldloom/training/hardware.py]

  reason_vqa:
    matrix: {arm: "${reason.arms}", seed: "${reason.seeds}"}
    cmd: PYTHONPATH=src python stages/reason/vqa.py ${item.arm} ${item.seed}
    params: [hardware, reason.vqa]
    outs: ["data/reason/vqa/${item.arm}-${item.seed}"]
    plots: ["reports/reason/curves/vqa/${item.arm}-${item.seed}/plots/metrics": {x: step}]
    deps: [
      data/reason/decoded/questions, "data/reason/arms/${item.arm}.json", data/reason/probes,
      "data/reason/predictors/${item.arm}-${item.seed}", "data/reason/rollouts/${item.arm}-${item.seed}/futures",
      stages/reason/vqa.py, src/worldloom/cjepa/alignment.py, src/worldloom/cjepa/aloe.py,
      src/worldloom/cjepa/autoregressive.py, src/worldloom/cjepa/config.py, src/worldloom/cjepa/imagination.py,
      src/worldloom/cjepa/masking.py, src/worldloom/cjepa/mirroring.py, src/worldloom/cjepa/pair_term.py,
      src/worldloom/cjepa/parser.py, src/worldloom/cjepa/parser_config.py, src/worldloom/cjepa/predictor.py,
      src/worldloom/cjepa/predictors.py, src/worldloom/cjepa/probe_inputs.py, src/worldloom/cjepa/probes.py,
      src/worldloom/cjepa/program_answers.py, src/worldloom/cjepa/reasoner.py, src/worldloom/cjepa/reasoner_config.py,
      src/worldloom/cjepa/relational.py, src/worldloom/cjepa/track_tokens.py, src/worldloom/cjepa/train_parser.py,
      src/worldloom/cjepa/train_reasoner.py, src/worldloom/cjepa/vqa.py, src/worldloom/cjepa/vqa_config.py,
      src/worldloom/cjepa/vqa_scores.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py,
      src/worldloom/nn/kernels.py, src/worldloom/nn/layers.py, src/worldloom/nn/normaliser.py,
      src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py,
      src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
      src/worldloom/programs/executor.py, src/worldloom/programs/grammar.py, src/worldloom/programs/guessing.py,
      src/worldloom/programs/operators.py, src/worldloom/programs/scene.py, src/worldloom/programs/sketches.py,
      src/worldloom/recipes/reason/answering.py, src/worldloom/recipes/reason/paths.py, src/worldloom/slots/geometry.py,
      src/worldloom/stats/constant.py, src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py,
      src/worldloom/store/questions.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py,
      src/worldloom/training/config.py, src/worldloom/training/hardware.py, src/worldloom/training/loop.py,
      src/worldloom/training/optimiser.py, src/worldloom/training/snapshots.py, src/worldloom/training/windows.py]

  reason_vqa_control:
    matrix: {control: [question_only, no_rollout], seed: "${reason.seeds}"}
    cmd: PYTHONPATH=src python stages/reason/vqa.py ${item.control} ${item.seed} ${reason.encoder}
    params: [hardware, reason.vqa]
    outs: ["data/reason/vqa/${item.control}-${item.seed}"]
    plots: ["reports/reason/curves/vqa/${item.control}-${item.seed}/plots/metrics": {x: step}]
    deps: [
      data/reason/decoded/questions, "data/reason/slots/${reason.encoder}",
      "data/reason/grades/${reason.encoder}.parquet", "data/reason/probes/${reason.encoder}",
      stages/reason/vqa.py, src/worldloom/cjepa/alignment.py, src/worldloom/cjepa/aloe.py,
      src/worldloom/cjepa/autoregressive.py, src/worldloom/cjepa/config.py, src/worldloom/cjepa/imagination.py,
      src/worldloom/cjepa/masking.py, src/worldloom/cjepa/mirroring.py, src/worldloom/cjepa/pair_term.py,
      src/worldloom/cjepa/parser.py, src/worldloom/cjepa/parser_config.py, src/worldloom/cjepa/predictor.py,
      src/worldloom/cjepa/predictors.py, src/worldloom/cjepa/probe_inputs.py, src/worldloom/cjepa/probes.py,
      src/worldloom/cjepa/program_answers.py, src/worldloom/cjepa/reasoner.py, src/worldloom/cjepa/reasoner_config.py,
      src/worldloom/cjepa/relational.py, src/worldloom/cjepa/track_tokens.py, src/worldloom/cjepa/train_parser.py,
      src/worldloom/cjepa/train_reasoner.py, src/worldloom/cjepa/vqa.py, src/worldloom/cjepa/vqa_config.py,
      src/worldloom/cjepa/vqa_scores.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py,
      src/worldloom/nn/kernels.py, src/worldloom/nn/layers.py, src/worldloom/nn/normaliser.py,
      src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py,
      src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
      src/worldloom/programs/executor.py, src/worldloom/programs/grammar.py, src/worldloom/programs/guessing.py,
      src/worldloom/programs/operators.py, src/worldloom/programs/scene.py, src/worldloom/programs/sketches.py,
      src/worldloom/recipes/reason/answering.py, src/worldloom/recipes/reason/paths.py, src/worldloom/slots/geometry.py,
      src/worldloom/stats/constant.py, src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py,
      src/worldloom/store/questions.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py,
      src/worldloom/training/config.py, src/worldloom/training/hardware.py, src/worldloom/training/loop.py,
      src/worldloom/training/optimiser.py, src/worldloom/training/snapshots.py, src/worldloom/training/windows.py]

  reason_eval:
    cmd: PYTHONPATH=src python stages/reason/eval.py
    params: [reason.arms, reason.seeds]
    outs: [reports/reason/results.parquet, reports/reason/claims.json, reports/reason/claims_left_out.json,
      reports/reason/horizon.csv, reports/reason/submissions]
    metrics: [reports/reason/metrics.json]
    deps: [
      data/reason/decoded/questions, data/reason/grades, data/reason/arms, data/reason/rollouts, data/reason/vqa,
      stages/reason/eval.py, src/worldloom/cjepa/vqa_scores.py, src/worldloom/pipeline/errors.py,
      src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py, src/worldloom/pipeline/resume.py,
      src/worldloom/pipeline/stage.py, src/worldloom/programs/scene.py, src/worldloom/recipes/reason/claims.py,
      src/worldloom/recipes/reason/paths.py, src/worldloom/recipes/reason/results.py,
      src/worldloom/recipes/reason/runs.py, src/worldloom/recipes/runs.py, src/worldloom/stats/bootstrap.py,
      src/worldloom/stats/claims.py, src/worldloom/stats/constant.py, src/worldloom/stats/ranks.py,
      src/worldloom/store/folders.py, src/worldloom/store/questions.py]

  reason_report:
    cmd: PYTHONPATH=src python stages/reason/report.py
    params: [preset, reason.arms, reason.seeds, reason.report_videos]
    outs: [reports/reason/index.html]
    deps: [
      data/reason/decoded, data/reason/encoders, data/reason/slots, data/reason/grades, data/reason/arms,
      data/reason/objects, data/reason/predictors, data/reason/rollouts, data/reason/vqa,
      reports/reason/results.parquet, reports/reason/claims.json, reports/reason/claims_left_out.json,
      stages/reason/report.py, src/worldloom/cjepa/autoregressive.py, src/worldloom/cjepa/batching.py,
      src/worldloom/cjepa/config.py, src/worldloom/cjepa/interventions.py, src/worldloom/cjepa/masking.py,
      src/worldloom/cjepa/mirroring.py, src/worldloom/cjepa/pair_term.py, src/worldloom/cjepa/pixel_errors.py,
      src/worldloom/cjepa/predictor.py, src/worldloom/cjepa/predictors.py, src/worldloom/cjepa/relational.py,
      src/worldloom/cjepa/rollout.py, src/worldloom/cjepa/vqa_scores.py, src/worldloom/motion/flow.py,
      src/worldloom/motion/masks.py, src/worldloom/motion/sam2.py, src/worldloom/nn/config.py,
      src/worldloom/nn/data_parallel.py, src/worldloom/nn/kernels.py, src/worldloom/nn/layers.py,
      src/worldloom/nn/normaliser.py, src/worldloom/nn/pixels.py, src/worldloom/nn/pretrained.py,
      src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py,
      src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
      src/worldloom/programs/scene.py, src/worldloom/recipes/reason/causal_report.py,
      src/worldloom/recipes/reason/claims.py, src/worldloom/recipes/reason/paths.py,
      src/worldloom/recipes/reason/report.py, src/worldloom/recipes/reason/results.py,
      src/worldloom/recipes/reason/rollout_videos.py, src/worldloom/recipes/reason/runs.py,
      src/worldloom/recipes/runs.py, src/worldloom/report/page.html, src/worldloom/report/page.py,
      src/worldloom/report/pictures.py, src/worldloom/slots/annotated_slots.py, src/worldloom/slots/colour_slots.py,
      src/worldloom/slots/dinov2.py, src/worldloom/slots/encoders.py, src/worldloom/slots/features.py,
      src/worldloom/slots/geometry.py, src/worldloom/slots/grade_slots.py, src/worldloom/slots/grading.py,
      src/worldloom/slots/patch_tokens.py, src/worldloom/slots/refined/appearance.py,
      src/worldloom/slots/refined/collages.py, src/worldloom/slots/refined/config.py,
      src/worldloom/slots/refined/encoder.py, src/worldloom/slots/refined/mask_network.py,
      src/worldloom/slots/refined/moving_objects.py, src/worldloom/slots/refined/slot_assignment.py,
      src/worldloom/slots/refined/training.py, src/worldloom/slots/sam2_objects/discovery.py,
      src/worldloom/slots/sam2_objects/encoder.py, src/worldloom/slots/sam2_objects/prompting.py,
      src/worldloom/slots/sam2_objects/regions.py, src/worldloom/slots/sam2_objects/track_merging.py,
      src/worldloom/slots/sam2_objects/tracking.py, src/worldloom/slots/savi/encoder.py,
      src/worldloom/slots/slot_attention.py, src/worldloom/slots/videosaur/config.py,
      src/worldloom/slots/videosaur/duplicate_slots.py, src/worldloom/slots/videosaur/encoder.py,
      src/worldloom/slots/videosaur/model.py, src/worldloom/slots/videosaur/relinking.py,
      src/worldloom/slots/videosaur/training.py, src/worldloom/stats/bootstrap.py, src/worldloom/stats/claims.py,
      src/worldloom/stats/constant.py, src/worldloom/stats/linear_probe.py, src/worldloom/stats/ranks.py,
      src/worldloom/store/checkpoints.py, src/worldloom/store/episodes.py, src/worldloom/store/folders.py,
      src/worldloom/store/parts.py, src/worldloom/store/questions.py, src/worldloom/store/sequences.py,
      src/worldloom/store/shards.py, src/worldloom/store/video_files.py, src/worldloom/training/config.py,
      src/worldloom/training/hardware.py, src/worldloom/training/loop.py, src/worldloom/training/optimiser.py,
      src/worldloom/training/resizing.py, src/worldloom/training/snapshots.py, src/worldloom/training/windows.py]

  plan_params:
    cmd: PYTHONPATH=src python stages/plan/params.py
    params: [params.yaml: ]
    outs: [data/plan/params_checked.json]
    deps: [
      stages/plan/params.py, src/worldloom/cjepa/arms.py, src/worldloom/cjepa/config.py, src/worldloom/motion/flow.py,
      src/worldloom/motion/masks.py, src/worldloom/motion/sam2.py, src/worldloom/nn/config.py,
      src/worldloom/nn/data_parallel.py, src/worldloom/nn/kernels.py, src/worldloom/nn/layers.py,
      src/worldloom/nn/pixels.py, src/worldloom/nn/pretrained.py, src/worldloom/pipeline/errors.py,
      src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py,
      src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py, src/worldloom/planning/config.py,
      src/worldloom/planning/matching.py, src/worldloom/planning/pusht/goals.py, src/worldloom/planning/pusht/state.py,
      src/worldloom/programs/scene.py, src/worldloom/recipes/plan/arms.py, src/worldloom/recipes/plan/params.py,
      src/worldloom/recipes/plan/paths.py, src/worldloom/recipes/shared.py, src/worldloom/slots/annotated_slots.py,
      src/worldloom/slots/colour_slots.py, src/worldloom/slots/dinov2.py, src/worldloom/slots/encoders.py,
      src/worldloom/slots/features.py, src/worldloom/slots/geometry.py, src/worldloom/slots/patch_tokens.py,
      src/worldloom/slots/refined/appearance.py, src/worldloom/slots/refined/collages.py,
      src/worldloom/slots/refined/config.py, src/worldloom/slots/refined/encoder.py,
      src/worldloom/slots/refined/mask_network.py, src/worldloom/slots/refined/moving_objects.py,
      src/worldloom/slots/refined/slot_assignment.py, src/worldloom/slots/refined/training.py,
      src/worldloom/slots/sam2_objects/discovery.py, src/worldloom/slots/sam2_objects/encoder.py,
      src/worldloom/slots/sam2_objects/prompting.py, src/worldloom/slots/sam2_objects/regions.py,
      src/worldloom/slots/sam2_objects/track_merging.py, src/worldloom/slots/sam2_objects/tracking.py,
      src/worldloom/slots/savi/encoder.py, src/worldloom/slots/slot_attention.py,
      src/worldloom/slots/videosaur/config.py, src/worldloom/slots/videosaur/duplicate_slots.py,
      src/worldloom/slots/videosaur/encoder.py, src/worldloom/slots/videosaur/model.py,
      src/worldloom/slots/videosaur/relinking.py, src/worldloom/slots/videosaur/training.py,
      src/worldloom/sources/decoding.py, src/worldloom/sources/folders.py, src/worldloom/sources/recordings.py,
      src/worldloom/sources/splits.py, src/worldloom/sources/video.py, src/worldloom/store/checkpoints.py,
      src/worldloom/store/episodes.py, src/worldloom/store/folders.py, src/worldloom/store/parts.py,
      src/worldloom/store/pusht.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py,
      src/worldloom/store/video_files.py, src/worldloom/training/config.py, src/worldloom/training/hardware.py,
      src/worldloom/training/loop.py, src/worldloom/training/optimiser.py, src/worldloom/training/resizing.py,
      src/worldloom/training/snapshots.py, src/worldloom/training/windows.py, src/worldloom/worlds/pusht/collector.py,
      src/worldloom/worlds/pusht/dataset.py, src/worldloom/worlds/pusht/simulator.py]

  plan_data:
    cmd: PYTHONPATH=src python stages/plan/data.py
    params: [seed, plan.source, plan.world]
    outs: [data/plan/world]
    deps: [
      data/plan/params_checked.json,
      stages/plan/data.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
      src/worldloom/pipeline/stage.py, src/worldloom/recipes/plan/paths.py, src/worldloom/store/folders.py,
      src/worldloom/store/pusht.py, src/worldloom/store/video_files.py, src/worldloom/worlds/pusht/collector.py,
      src/worldloom/worlds/pusht/dataset.py, src/worldloom/worlds/pusht/simulator.py]

  plan_decode:
    cmd: PYTHONPATH=src python stages/plan/decode.py
    params: [seed, split, video, plan.source, plan.decode]
    outs: [data/plan/decoded]
    deps: [
      data/plan/params_checked.json, "${plan.source}",
      stages/plan/decode.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
      src/worldloom/pipeline/stage.py, src/worldloom/recipes/plan/decoding.py, src/worldloom/recipes/plan/paths.py,
      src/worldloom/sources/agibot.py, src/worldloom/sources/arrays.py, src/worldloom/sources/decoding.py,
      src/worldloom/sources/egodex.py, src/worldloom/sources/epic.py, src/worldloom/sources/folders.py,
      src/worldloom/sources/frames.py, src/worldloom/sources/ingest.py, src/worldloom/sources/layouts.py,
      src/worldloom/sources/lerobot.py, src/worldloom/sources/pusht.py, src/worldloom/sources/recordings.py,
      src/worldloom/sources/splits.py, src/worldloom/sources/tables.py, src/worldloom/sources/video.py,
      src/worldloom/sources/video_folder.py, src/worldloom/store/folders.py, src/worldloom/store/parts.py,
      src/worldloom/store/pusht.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py]

  plan_goals:
    cmd: PYTHONPATH=src python stages/plan/goals.py
    params: [seed, plan.goals]
    outs: [data/plan/goals]
    deps: [
      data/plan/decoded/truth,
      stages/plan/goals.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
      src/worldloom/planning/pusht/goals.py, src/worldloom/recipes/plan/paths.py, src/worldloom/store/folders.py,
      src/worldloom/store/pusht.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py]

  plan_features:
    foreach: ${plan.encoders}
    do:
      cmd: PYTHONPATH=src python stages/plan/features.py ${key}
      params: [seed, hardware, "plan.encoders.${key}"]
      outs: ["data/plan/features/${key}"]
      deps: [
        data/plan/decoded/episodes,
        stages/plan/features.py, src/worldloom/nn/kernels.py, src/worldloom/nn/pretrained.py,
        src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py,
        src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
        src/worldloom/recipes/plan/paths.py, src/worldloom/slots/dinov2.py, src/worldloom/slots/features.py,
        src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py, src/worldloom/store/parts.py,
        src/worldloom/store/sequences.py, src/worldloom/store/shards.py, src/worldloom/training/hardware.py]

  plan_encoder:
    foreach: ${plan.encoders}
    do:
      cmd: PYTHONPATH=src python stages/plan/encoder.py ${key}
      params: [seed, hardware, "plan.encoders.${key}"]
      outs: ["data/plan/encoders/${key}"]
      plots: ["reports/plan/curves/encoder/${key}/plots/metrics": {x: step}]
      deps: [
        data/plan/decoded/episodes, "data/plan/features/${key}",
        stages/plan/encoder.py, src/worldloom/motion/flow.py, src/worldloom/motion/masks.py,
        src/worldloom/motion/sam2.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py,
        src/worldloom/nn/kernels.py, src/worldloom/nn/layers.py, src/worldloom/nn/pixels.py,
        src/worldloom/nn/pretrained.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
        src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
        src/worldloom/pipeline/stage.py, src/worldloom/programs/scene.py, src/worldloom/recipes/plan/paths.py,
        src/worldloom/slots/annotated_slots.py, src/worldloom/slots/colour_slots.py, src/worldloom/slots/dinov2.py,
        src/worldloom/slots/encoders.py, src/worldloom/slots/features.py, src/worldloom/slots/geometry.py,
        src/worldloom/slots/patch_tokens.py, src/worldloom/slots/refined/appearance.py,
        src/worldloom/slots/refined/collages.py, src/worldloom/slots/refined/config.py,
        src/worldloom/slots/refined/encoder.py, src/worldloom/slots/refined/mask_network.py,
        src/worldloom/slots/refined/moving_objects.py, src/worldloom/slots/refined/slot_assignment.py,
        src/worldloom/slots/refined/training.py, src/worldloom/slots/sam2_objects/discovery.py,
        src/worldloom/slots/sam2_objects/encoder.py, src/worldloom/slots/sam2_objects/prompting.py,
        src/worldloom/slots/sam2_objects/regions.py, src/worldloom/slots/sam2_objects/track_merging.py,
        src/worldloom/slots/sam2_objects/tracking.py, src/worldloom/slots/savi/encoder.py,
        src/worldloom/slots/slot_attention.py, src/worldloom/slots/videosaur/config.py,
        src/worldloom/slots/videosaur/duplicate_slots.py, src/worldloom/slots/videosaur/encoder.py,
        src/worldloom/slots/videosaur/model.py, src/worldloom/slots/videosaur/relinking.py,
        src/worldloom/slots/videosaur/training.py, src/worldloom/store/checkpoints.py, src/worldloom/store/episodes.py,
        src/worldloom/store/folders.py, src/worldloom/store/parts.py, src/worldloom/store/sequences.py,
        src/worldloom/store/shards.py, src/worldloom/training/config.py, src/worldloom/training/hardware.py,
        src/worldloom/training/loop.py, src/worldloom/training/optimiser.py, src/worldloom/training/resizing.py,
        src/worldloom/training/snapshots.py, src/worldloom/training/windows.py]

  plan_slots:
    foreach: ${plan.encoders}
    do:
      cmd: PYTHONPATH=src python stages/plan/slots.py ${key}
      params: [hardware]
      outs: ["data/plan/slots/${key}"]
      deps: [
        data/plan/decoded/episodes, "data/plan/encoders/${key}",
        stages/plan/slots.py, src/worldloom/motion/flow.py, src/worldloom/motion/masks.py, src/worldloom/motion/sam2.py,
        src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py, src/worldloom/nn/kernels.py,
        src/worldloom/nn/layers.py, src/worldloom/nn/pixels.py, src/worldloom/nn/pretrained.py,
        src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py,
        src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
        src/worldloom/programs/scene.py, src/worldloom/recipes/plan/paths.py, src/worldloom/slots/annotated_slots.py,
        src/worldloom/slots/colour_slots.py, src/worldloom/slots/dinov2.py, src/worldloom/slots/encoders.py,
        src/worldloom/slots/extraction.py, src/worldloom/slots/features.py, src/worldloom/slots/geometry.py,
        src/worldloom/slots/patch_tokens.py, src/worldloom/slots/refined/appearance.py,
        src/worldloom/slots/refined/collages.py, src/worldloom/slots/refined/config.py,
        src/worldloom/slots/refined/encoder.py, src/worldloom/slots/refined/mask_network.py,
        src/worldloom/slots/refined/moving_objects.py, src/worldloom/slots/refined/slot_assignment.py,
        src/worldloom/slots/refined/training.py, src/worldloom/slots/sam2_objects/discovery.py,
        src/worldloom/slots/sam2_objects/encoder.py, src/worldloom/slots/sam2_objects/prompting.py,
        src/worldloom/slots/sam2_objects/regions.py, src/worldloom/slots/sam2_objects/track_merging.py,
        src/worldloom/slots/sam2_objects/tracking.py, src/worldloom/slots/savi/encoder.py,
        src/worldloom/slots/slot_attention.py, src/worldloom/slots/videosaur/config.py,
        src/worldloom/slots/videosaur/duplicate_slots.py, src/worldloom/slots/videosaur/encoder.py,
        src/worldloom/slots/videosaur/model.py, src/worldloom/slots/videosaur/relinking.py,
        src/worldloom/slots/videosaur/training.py, src/worldloom/store/checkpoints.py, src/worldloom/store/episodes.py,
        src/worldloom/store/folders.py, src/worldloom/store/parts.py, src/worldloom/store/sequences.py,
        src/worldloom/store/shards.py, src/worldloom/training/config.py, src/worldloom/training/hardware.py,
        src/worldloom/training/loop.py, src/worldloom/training/optimiser.py, src/worldloom/training/resizing.py,
        src/worldloom/training/snapshots.py, src/worldloom/training/windows.py]

  plan_state:
    cmd: PYTHONPATH=src python stages/plan/state.py
    outs: [data/plan/slots/state]
    deps: [
      data/plan/decoded/truth,
      stages/plan/state.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
      src/worldloom/planning/pusht/state.py, src/worldloom/recipes/plan/paths.py, src/worldloom/store/folders.py,
      src/worldloom/store/pusht.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py]

  plan_grade:
    foreach: ${plan.encoders}
    do:
      cmd: PYTHONPATH=src python stages/plan/grade.py ${key}
      outs: ["data/plan/grades/${key}.parquet"]
      deps: [
        data/plan/decoded, "data/plan/encoders/${key}", "data/plan/slots/${key}",
        stages/plan/grade.py, src/worldloom/motion/flow.py, src/worldloom/motion/masks.py, src/worldloom/motion/sam2.py,
        src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py, src/worldloom/nn/kernels.py,
        src/worldloom/nn/layers.py, src/worldloom/nn/pixels.py, src/worldloom/nn/pretrained.py,
        src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py,
        src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
        src/worldloom/programs/scene.py, src/worldloom/recipes/plan/paths.py, src/worldloom/recipes/plan/probe.py,
        src/worldloom/slots/annotated_slots.py, src/worldloom/slots/colour_slots.py, src/worldloom/slots/dinov2.py,
        src/worldloom/slots/encoders.py, src/worldloom/slots/features.py, src/worldloom/slots/geometry.py,
        src/worldloom/slots/patch_tokens.py, src/worldloom/slots/refined/appearance.py,
        src/worldloom/slots/refined/collages.py, src/worldloom/slots/refined/config.py,
        src/worldloom/slots/refined/encoder.py, src/worldloom/slots/refined/mask_network.py,
        src/worldloom/slots/refined/moving_objects.py, src/worldloom/slots/refined/slot_assignment.py,
        src/worldloom/slots/refined/training.py, src/worldloom/slots/sam2_objects/discovery.py,
        src/worldloom/slots/sam2_objects/encoder.py, src/worldloom/slots/sam2_objects/prompting.py,
        src/worldloom/slots/sam2_objects/regions.py, src/worldloom/slots/sam2_objects/track_merging.py,
        src/worldloom/slots/sam2_objects/tracking.py, src/worldloom/slots/savi/encoder.py,
        src/worldloom/slots/slot_attention.py, src/worldloom/slots/videosaur/config.py,
        src/worldloom/slots/videosaur/duplicate_slots.py, src/worldloom/slots/videosaur/encoder.py,
        src/worldloom/slots/videosaur/model.py, src/worldloom/slots/videosaur/relinking.py,
        src/worldloom/slots/videosaur/training.py, src/worldloom/stats/linear_probe.py,
        src/worldloom/store/checkpoints.py, src/worldloom/store/episodes.py, src/worldloom/store/folders.py,
        src/worldloom/store/parts.py, src/worldloom/store/pusht.py, src/worldloom/store/sequences.py,
        src/worldloom/store/shards.py, src/worldloom/training/config.py, src/worldloom/training/hardware.py,
        src/worldloom/training/loop.py, src/worldloom/training/optimiser.py, src/worldloom/training/resizing.py,
        src/worldloom/training/snapshots.py, src/worldloom/training/windows.py]

  plan_arm:
    cmd: PYTHONPATH=src python stages/plan/arm.py
    params: [mask, plan.encoder, plan.predictor, plan.train, plan.planner, plan.arms]
    outs: [data/plan/arms]
    deps: [
      data/plan/slots, data/plan/grades,
      stages/plan/arm.py, src/worldloom/cjepa/arms.py, src/worldloom/cjepa/config.py, src/worldloom/nn/config.py,
      src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py,
      src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py, src/worldloom/planning/config.py,
      src/worldloom/recipes/plan/arms.py, src/worldloom/recipes/plan/paths.py, src/worldloom/store/folders.py,
      src/worldloom/training/config.py]

  plan_train:
    matrix: {arm: "${plan.arms}", seed: "${plan.seeds}"}
    cmd: PYTHONPATH=src python stages/plan/train.py ${item.arm} ${item.seed}
    params: [hardware]
    outs: ["data/plan/predictors/${item.arm}-${item.seed}"]
    plots: ["reports/plan/curves/train/${item.arm}-${item.seed}/plots/metrics": {x: step}]
    deps: [
      data/plan/decoded/controls, "data/plan/arms/${item.arm}.json",
      stages/plan/train.py, src/worldloom/cjepa/action_model.py, src/worldloom/cjepa/action_predictor.py,
      src/worldloom/cjepa/arms.py, src/worldloom/cjepa/config.py, src/worldloom/cjepa/dino_wm.py,
      src/worldloom/cjepa/egocentric.py, src/worldloom/cjepa/masking.py, src/worldloom/cjepa/predictor.py,
      src/worldloom/cjepa/train_action_predictor.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py,
      src/worldloom/nn/kernels.py, src/worldloom/nn/layers.py, src/worldloom/nn/normaliser.py,
      src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py,
      src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
      src/worldloom/recipes/plan/paths.py, src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py,
      src/worldloom/store/pusht.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py,
      src/worldloom/training/config.py, src/worldloom/training/hardware.py, src/worldloom/training/loop.py,
      src/worldloom/training/optimiser.py, src/worldloom/training/snapshots.py, src/worldloom/training/windows.py]

  plan_trials:
    matrix: {arm: "${plan.arms}", seed: "${plan.seeds}"}
    cmd: PYTHONPATH=src python stages/plan/trials.py ${item.arm} ${item.seed}
    params: [hardware, plan.decode.size, plan.budget, plan.efforts]
    outs: ["data/plan/trials/${item.arm}-${item.seed}"]
    deps: [
      data/plan/goals, "data/plan/arms/${item.arm}.json", "data/plan/arms/${item.arm}.planner.json",
      "data/plan/predictors/${item.arm}-${item.seed}",
      stages/plan/trials.py, src/worldloom/cjepa/action_model.py, src/worldloom/cjepa/action_predictor.py,
      src/worldloom/cjepa/arms.py, src/worldloom/cjepa/config.py, src/worldloom/cjepa/dino_wm.py,
      src/worldloom/cjepa/egocentric.py, src/worldloom/cjepa/masking.py, src/worldloom/cjepa/predictor.py,
      src/worldloom/motion/flow.py, src/worldloom/motion/masks.py, src/worldloom/motion/sam2.py,
      src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py, src/worldloom/nn/kernels.py,
      src/worldloom/nn/layers.py, src/worldloom/nn/normaliser.py, src/worldloom/nn/pixels.py,
      src/worldloom/nn/pretrained.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
      src/worldloom/pipeline/stage.py, src/worldloom/planning/cem.py, src/worldloom/planning/config.py,
      src/worldloom/planning/controller.py, src/worldloom/planning/costs.py, src/worldloom/planning/dynamics.py,
      src/worldloom/planning/matching.py, src/worldloom/planning/pusht/ceiling.py,
      src/worldloom/planning/pusht/goals.py, src/worldloom/planning/pusht/state.py,
      src/worldloom/planning/pusht/trials.py, src/worldloom/programs/scene.py, src/worldloom/recipes/plan/acting.py,
      src/worldloom/recipes/plan/paths.py, src/worldloom/slots/annotated_slots.py, src/worldloom/slots/colour_slots.py,
      src/worldloom/slots/dinov2.py, src/worldloom/slots/encoders.py, src/worldloom/slots/features.py,
      src/worldloom/slots/geometry.py, src/worldloom/slots/patch_tokens.py, src/worldloom/slots/refined/appearance.py,
      src/worldloom/slots/refined/collages.py, src/worldloom/slots/refined/config.py,
      src/worldloom/slots/refined/encoder.py, src/worldloom/slots/refined/mask_network.py,
      src/worldloom/slots/refined/moving_objects.py, src/worldloom/slots/refined/slot_assignment.py,
      src/worldloom/slots/refined/training.py, src/worldloom/slots/sam2_objects/discovery.py,
      src/worldloom/slots/sam2_objects/encoder.py, src/worldloom/slots/sam2_objects/prompting.py,
      src/worldloom/slots/sam2_objects/regions.py, src/worldloom/slots/sam2_objects/track_merging.py,
      src/worldloom/slots/sam2_objects/tracking.py, src/worldloom/slots/savi/encoder.py,
      src/worldloom/slots/slot_attention.py, src/worldloom/slots/videosaur/config.py,
      src/worldloom/slots/videosaur/duplicate_slots.py, src/worldloom/slots/videosaur/encoder.py,
      src/worldloom/slots/videosaur/model.py, src/worldloom/slots/videosaur/relinking.py,
      src/worldloom/slots/videosaur/training.py, src/worldloom/store/checkpoints.py, src/worldloom/store/episodes.py,
      src/worldloom/store/folders.py, src/worldloom/store/parts.py, src/worldloom/store/pusht.py,
      src/worldloom/store/sequences.py, src/worldloom/store/shards.py, src/worldloom/training/config.py,
      src/worldloom/training/hardware.py, src/worldloom/training/loop.py, src/worldloom/training/optimiser.py,
      src/worldloom/training/resizing.py, src/worldloom/training/snapshots.py, src/worldloom/training/windows.py,
      src/worldloom/worlds/pusht/foresight.py, src/worldloom/worlds/pusht/simulator.py]

  plan_floors:
    foreach: ${plan.seeds}
    do:
      cmd: PYTHONPATH=src python stages/plan/floors.py ${item}
      params: [plan.budget]
      outs: ["data/plan/trials/random-${item}", "data/plan/trials/no_action-${item}"]
      deps: [
        data/plan/goals, data/plan/decoded/controls,
        stages/plan/floors.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
        src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
        src/worldloom/pipeline/stage.py, src/worldloom/planning/pusht/goals.py, src/worldloom/planning/pusht/trials.py,
        src/worldloom/recipes/plan/paths.py, src/worldloom/store/folders.py, src/worldloom/store/pusht.py,
        src/worldloom/store/sequences.py, src/worldloom/store/shards.py, src/worldloom/worlds/pusht/simulator.py]

  plan_eval:
    cmd: PYTHONPATH=src python stages/plan/eval.py
    params: [plan.arms, plan.seeds]
    outs: [reports/plan/results.parquet, reports/plan/claims.json, reports/plan/claims_left_out.json]
    metrics: [reports/plan/metrics.json]
    deps: [
      data/plan/goals, data/plan/grades, data/plan/arms, data/plan/trials,
      stages/plan/eval.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
      src/worldloom/planning/pusht/goals.py, src/worldloom/recipes/plan/paths.py, src/worldloom/recipes/plan/results.py,
      src/worldloom/recipes/runs.py, src/worldloom/recipes/scores.py, src/worldloom/stats/bootstrap.py,
      src/worldloom/stats/claims.py, src/worldloom/stats/constant.py, src/worldloom/store/folders.py,
      src/worldloom/store/pusht.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py]

  plan_report:
    cmd: PYTHONPATH=src python stages/plan/report.py
    params: [preset, plan.arms, plan.seeds, plan.report_videos]
    outs: [reports/plan/index.html]
    deps: [
      data/plan/world, data/plan/decoded/episodes, data/plan/goals, data/plan/encoders, data/plan/slots,
      data/plan/grades, data/plan/arms, data/plan/trials, reports/plan/results.parquet, reports/plan/claims.json,
      reports/plan/claims_left_out.json,
      stages/plan/report.py, src/worldloom/motion/flow.py, src/worldloom/motion/masks.py, src/worldloom/motion/sam2.py,
      src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py, src/worldloom/nn/kernels.py,
      src/worldloom/nn/layers.py, src/worldloom/nn/pixels.py, src/worldloom/nn/pretrained.py,
      src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py,
      src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
      src/worldloom/planning/pusht/goals.py, src/worldloom/programs/scene.py, src/worldloom/recipes/plan/paths.py,
      src/worldloom/recipes/plan/probe.py, src/worldloom/recipes/plan/report.py, src/worldloom/recipes/plan/results.py,
      src/worldloom/recipes/runs.py, src/worldloom/recipes/scores.py, src/worldloom/report/page.html,
      src/worldloom/report/page.py, src/worldloom/report/pictures.py, src/worldloom/slots/annotated_slots.py,
      src/worldloom/slots/colour_slots.py, src/worldloom/slots/dinov2.py, src/worldloom/slots/encoders.py,
      src/worldloom/slots/features.py, src/worldloom/slots/geometry.py, src/worldloom/slots/patch_tokens.py,
      src/worldloom/slots/refined/appearance.py, src/worldloom/slots/refined/collages.py,
      src/worldloom/slots/refined/config.py, src/worldloom/slots/refined/encoder.py,
      src/worldloom/slots/refined/mask_network.py, src/worldloom/slots/refined/moving_objects.py,
      src/worldloom/slots/refined/slot_assignment.py, src/worldloom/slots/refined/training.py,
      src/worldloom/slots/sam2_objects/discovery.py, src/worldloom/slots/sam2_objects/encoder.py,
      src/worldloom/slots/sam2_objects/prompting.py, src/worldloom/slots/sam2_objects/regions.py,
      src/worldloom/slots/sam2_objects/track_merging.py, src/worldloom/slots/sam2_objects/tracking.py,
      src/worldloom/slots/savi/encoder.py, src/worldloom/slots/slot_attention.py,
      src/worldloom/slots/videosaur/config.py, src/worldloom/slots/videosaur/duplicate_slots.py,
      src/worldloom/slots/videosaur/encoder.py, src/worldloom/slots/videosaur/model.py,
      src/worldloom/slots/videosaur/relinking.py, src/worldloom/slots/videosaur/training.py,
      src/worldloom/stats/bootstrap.py, src/worldloom/stats/claims.py, src/worldloom/stats/constant.py,
      src/worldloom/stats/linear_probe.py, src/worldloom/stats/wilson.py, src/worldloom/store/checkpoints.py,
      src/worldloom/store/episodes.py, src/worldloom/store/folders.py, src/worldloom/store/parts.py,
      src/worldloom/store/pusht.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py,
      src/worldloom/store/video_files.py, src/worldloom/training/config.py, src/worldloom/training/hardware.py,
      src/worldloom/training/loop.py, src/worldloom/training/optimiser.py, src/worldloom/training/resizing.py,
      src/worldloom/training/snapshots.py, src/worldloom/training/windows.py, src/worldloom/worlds/pusht/simulator.py]

  cdlam_params:
    cmd: PYTHONPATH=src python stages/cdlam/params.py
    params: [params.yaml: ]
    outs: [data/cdlam/params_checked.json]
    deps: [
      stages/cdlam/params.py, src/worldloom/cdlam/arms.py, src/worldloom/cdlam/audit.py, src/worldloom/cdlam/clips.py,
      src/worldloom/cdlam/conditions.py, src/worldloom/cdlam/config.py, src/worldloom/cdlam/corpus.py,
      src/worldloom/cdlam/decoder.py, src/worldloom/cdlam/lam.py, src/worldloom/cdlam/mask_labels.py,
      src/worldloom/cdlam/motion_layers.py, src/worldloom/cdlam/painter.py, src/worldloom/cdlam/scoring.py,
      src/worldloom/motion/fdce.py, src/worldloom/motion/flow.py, src/worldloom/motion/foreground.py,
      src/worldloom/motion/independent_motion.py, src/worldloom/motion/masks.py, src/worldloom/motion/sam2.py,
      src/worldloom/motion/tracker.py, src/worldloom/nn/config.py, src/worldloom/nn/kernels.py,
      src/worldloom/nn/layers.py, src/worldloom/nn/pixels.py, src/worldloom/nn/pretrained.py,
      src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py,
      src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
      src/worldloom/recipes/cdlam/params.py, src/worldloom/recipes/cdlam/paths.py, src/worldloom/recipes/shared.py,
      src/worldloom/sources/decoding.py, src/worldloom/sources/folders.py, src/worldloom/sources/recordings.py,
      src/worldloom/sources/splits.py, src/worldloom/sources/video.py, src/worldloom/stats/image_scores.py,
      src/worldloom/stats/linear_probe.py, src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py,
      src/worldloom/store/parts.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py,
      src/worldloom/store/video_files.py, src/worldloom/training/config.py, src/worldloom/training/hardware.py,
      src/worldloom/verbs/labelling.py, src/worldloom/verbs/main_verb.py, src/worldloom/verbs/primitives.py,
      src/worldloom/worlds/tabletop/dataset.py, src/worldloom/worlds/tabletop/filming.py,
      src/worldloom/worlds/tabletop/skills.py, src/worldloom/worlds/tabletop/sprites.py]

  cdlam_data:
    cmd: PYTHONPATH=src python stages/cdlam/data.py
    params: [seed, cdlam.sources, cdlam.world]
    outs: [data/cdlam/world]
    deps: [
      data/cdlam/params_checked.json,
      stages/cdlam/data.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
      src/worldloom/pipeline/stage.py, src/worldloom/recipes/cdlam/paths.py, src/worldloom/store/folders.py,
      src/worldloom/store/video_files.py, src/worldloom/worlds/tabletop/dataset.py,
      src/worldloom/worlds/tabletop/filming.py, src/worldloom/worlds/tabletop/skills.py,
      src/worldloom/worlds/tabletop/sprites.py]

  cdlam_decode:
    foreach: ${cdlam.sources}
    do:
      cmd: PYTHONPATH=src python stages/cdlam/decode.py ${key}
      params: [seed, split, video, "cdlam.sources.${key}", cdlam.read, cdlam.decode]
      outs: ["data/cdlam/decoded/${key}"]
      deps: [
        data/cdlam/params_checked.json, "${item}",
        stages/cdlam/decode.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
        src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
        src/worldloom/pipeline/stage.py, src/worldloom/recipes/cdlam/paths.py, src/worldloom/sources/agibot.py,
        src/worldloom/sources/arrays.py, src/worldloom/sources/decoding.py, src/worldloom/sources/egodex.py,
        src/worldloom/sources/epic.py, src/worldloom/sources/folders.py, src/worldloom/sources/frames.py,
        src/worldloom/sources/ingest.py, src/worldloom/sources/layouts.py, src/worldloom/sources/lerobot.py,
        src/worldloom/sources/pusht.py, src/worldloom/sources/recordings.py, src/worldloom/sources/splits.py,
        src/worldloom/sources/tables.py, src/worldloom/sources/truth.py, src/worldloom/sources/video.py,
        src/worldloom/sources/video_folder.py, src/worldloom/store/folders.py, src/worldloom/store/parts.py,
        src/worldloom/store/pusht.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py]

  cdlam_gather:
    cmd: PYTHONPATH=src python stages/cdlam/gather.py
    params: [cdlam.sources, cdlam.frame_size, cdlam.actions]
    outs: [data/cdlam/videos]
    deps: [
      data/cdlam/decoded,
      stages/cdlam/gather.py, src/worldloom/cdlam/corpus.py, src/worldloom/pipeline/errors.py,
      src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py,
      src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py, src/worldloom/recipes/cdlam/paths.py,
      src/worldloom/sources/folders.py, src/worldloom/sources/recordings.py, src/worldloom/sources/video.py,
      src/worldloom/store/folders.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py]

  cdlam_masks:
    cmd: PYTHONPATH=src python stages/cdlam/masks.py
    params: [seed, hardware, cdlam.sources, cdlam.frame_size, cdlam.masks]
    outs: [data/cdlam/masks]
    deps: [
      data/cdlam/decoded,
      stages/cdlam/masks.py, src/worldloom/cdlam/mask_labels.py, src/worldloom/motion/flow.py,
      src/worldloom/motion/foreground.py, src/worldloom/motion/independent_motion.py, src/worldloom/motion/masks.py,
      src/worldloom/motion/sam2.py, src/worldloom/nn/pretrained.py, src/worldloom/pipeline/errors.py,
      src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py,
      src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py, src/worldloom/recipes/cdlam/paths.py,
      src/worldloom/store/folders.py, src/worldloom/store/parts.py, src/worldloom/store/sequences.py,
      src/worldloom/store/shards.py, src/worldloom/training/hardware.py]

  cdlam_verbs:
    cmd: PYTHONPATH=src python stages/cdlam/verbs.py
    params: [cdlam.verbs]
    outs: [data/cdlam/verbs]
    deps: [
      data/cdlam/videos,
      stages/cdlam/verbs.py, src/worldloom/cdlam/verb_labels.py, src/worldloom/nn/pretrained.py,
      src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py,
      src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py, src/worldloom/recipes/cdlam/paths.py,
      src/worldloom/store/folders.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py,
      src/worldloom/verbs/labelling.py, src/worldloom/verbs/main_verb.py, src/worldloom/verbs/primitives.py]

  cdlam_clips:
    cmd: PYTHONPATH=src python stages/cdlam/clips.py
    params: [seed, cdlam.sources, cdlam.eval.frames]
    outs: [data/cdlam/clips]
    deps: [
      data/cdlam/decoded, data/cdlam/videos, data/cdlam/masks, data/cdlam/verbs,
      stages/cdlam/clips.py, src/worldloom/cdlam/clips.py, src/worldloom/motion/flow.py, src/worldloom/motion/masks.py,
      src/worldloom/motion/tracker.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
      src/worldloom/pipeline/stage.py, src/worldloom/recipes/cdlam/paths.py, src/worldloom/store/folders.py,
      src/worldloom/store/sequences.py, src/worldloom/store/shards.py, src/worldloom/verbs/primitives.py]

  cdlam_pretrain:
    foreach: ${cdlam.seeds}
    do:
      cmd: PYTHONPATH=src python stages/cdlam/pretrain.py ${item}
      params: [hardware, cdlam.pretrain.lam, cdlam.pretrain.acwm]
      outs: ["data/cdlam/pretrained/${item}"]
      plots: ["reports/cdlam/curves/pretrain_lam/${item}/plots/metrics": {x: step}, "reports/cdlam/curves/pretrain_acwm/${item}/plots/metrics": {x: step}]
      deps: [
        data/cdlam/videos,
        stages/cdlam/pretrain.py, src/worldloom/cdlam/acwm.py, src/worldloom/cdlam/bridge.py,
        src/worldloom/cdlam/config.py, src/worldloom/cdlam/decoder.py, src/worldloom/cdlam/lam.py,
        src/worldloom/cdlam/latents.py, src/worldloom/cdlam/losses.py, src/worldloom/cdlam/motion_layers.py,
        src/worldloom/cdlam/objective.py, src/worldloom/cdlam/painter.py, src/worldloom/cdlam/training.py,
        src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py, src/worldloom/nn/kernels.py,
        src/worldloom/nn/layers.py, src/worldloom/nn/normaliser.py, src/worldloom/nn/pixels.py,
        src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py,
        src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
        src/worldloom/recipes/cdlam/paths.py, src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py,
        src/worldloom/store/parts.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py,
        src/worldloom/training/config.py, src/worldloom/training/hardware.py, src/worldloom/training/loop.py,
        src/worldloom/training/optimiser.py, src/worldloom/training/snapshots.py, src/worldloom/training/windows.py,
        src/worldloom/verbs/primitives.py]

  cdlam_arm:
    cmd: PYTHONPATH=src python stages/cdlam/arm.py
    params: [cdlam.arms, cdlam.lam, cdlam.acwm, cdlam.bridge, cdlam.adapt, cdlam.curve, cdlam.pretrain.acwm]
    outs: [data/cdlam/arms]
    deps: [
      data/cdlam/params_checked.json,
      stages/cdlam/arm.py, src/worldloom/cdlam/arms.py, src/worldloom/cdlam/config.py, src/worldloom/nn/config.py,
      src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py,
      src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py, src/worldloom/recipes/cdlam/paths.py,
      src/worldloom/store/folders.py, src/worldloom/training/config.py]

  cdlam_lam:
    matrix: {arm: "${cdlam.arms}", seed: "${cdlam.seeds}"}
    cmd: PYTHONPATH=src python stages/cdlam/lam.py ${item.arm} ${item.seed}
    params: [hardware]
    outs: ["data/cdlam/lams/${item.arm}-${item.seed}"]
    plots: ["reports/cdlam/curves/lam/${item.arm}-${item.seed}/plots/metrics": {x: step}]
    deps: [
      data/cdlam/videos, data/cdlam/masks, data/cdlam/verbs, "data/cdlam/pretrained/${item.seed}/lam",
      "data/cdlam/arms/${item.arm}/lam.json",
      stages/cdlam/lam.py, src/worldloom/cdlam/clustered_primitives.py, src/worldloom/cdlam/config.py,
      src/worldloom/cdlam/debiasing.py, src/worldloom/cdlam/decoder.py, src/worldloom/cdlam/lam.py,
      src/worldloom/cdlam/losses.py, src/worldloom/cdlam/motion_layers.py, src/worldloom/cdlam/objective.py,
      src/worldloom/cdlam/painter.py, src/worldloom/cdlam/sampler.py, src/worldloom/nn/config.py,
      src/worldloom/nn/data_parallel.py, src/worldloom/nn/kernels.py, src/worldloom/nn/layers.py,
      src/worldloom/nn/pixels.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
      src/worldloom/pipeline/stage.py, src/worldloom/recipes/cdlam/paths.py, src/worldloom/store/checkpoints.py,
      src/worldloom/store/folders.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py,
      src/worldloom/training/config.py, src/worldloom/training/hardware.py, src/worldloom/training/loop.py,
      src/worldloom/training/optimiser.py, src/worldloom/training/snapshots.py, src/worldloom/training/windows.py,
      src/worldloom/verbs/primitives.py]

  cdlam_audit:
    matrix: {arm: "${cdlam.arms}", seed: "${cdlam.seeds}"}
    cmd: PYTHONPATH=src python stages/cdlam/audit.py ${item.arm} ${item.seed}
    params: [hardware, cdlam.audit]
    outs: ["data/cdlam/audits/${item.arm}-${item.seed}"]
    deps: [
      data/cdlam/videos, data/cdlam/verbs, "data/cdlam/lams/${item.arm}-${item.seed}",
      stages/cdlam/audit.py, src/worldloom/cdlam/audit.py, src/worldloom/cdlam/config.py,
      src/worldloom/cdlam/decoder.py, src/worldloom/cdlam/lam.py, src/worldloom/cdlam/motion_layers.py,
      src/worldloom/cdlam/painter.py, src/worldloom/nn/config.py, src/worldloom/nn/kernels.py,
      src/worldloom/nn/layers.py, src/worldloom/nn/pixels.py, src/worldloom/pipeline/errors.py,
      src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py,
      src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py, src/worldloom/recipes/cdlam/paths.py,
      src/worldloom/stats/linear_probe.py, src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py,
      src/worldloom/store/sequences.py, src/worldloom/store/shards.py, src/worldloom/training/config.py,
      src/worldloom/training/hardware.py, src/worldloom/verbs/primitives.py]

  cdlam_latents:
    matrix: {arm: "${cdlam.arms}", seed: "${cdlam.seeds}"}
    cmd: PYTHONPATH=src python stages/cdlam/latents.py ${item.arm} ${item.seed}
    params: [hardware]
    outs: ["data/cdlam/latents/${item.arm}-${item.seed}"]
    deps: [
      data/cdlam/videos, "data/cdlam/lams/${item.arm}-${item.seed}",
      stages/cdlam/latents.py, src/worldloom/cdlam/config.py, src/worldloom/cdlam/decoder.py,
      src/worldloom/cdlam/lam.py, src/worldloom/cdlam/latents.py, src/worldloom/cdlam/motion_layers.py,
      src/worldloom/cdlam/painter.py, src/worldloom/nn/config.py, src/worldloom/nn/kernels.py,
      src/worldloom/nn/layers.py, src/worldloom/nn/pixels.py, src/worldloom/pipeline/errors.py,
      src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py,
      src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py, src/worldloom/recipes/cdlam/paths.py,
      src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py, src/worldloom/store/parts.py,
      src/worldloom/store/sequences.py, src/worldloom/store/shards.py, src/worldloom/training/config.py,
      src/worldloom/training/hardware.py]

  cdlam_acwm:
    matrix: {arm: "${cdlam.arms}", seed: "${cdlam.seeds}"}
    cmd: PYTHONPATH=src python stages/cdlam/acwm.py ${item.arm} ${item.seed}
    params: [hardware]
    outs: ["data/cdlam/acwms/${item.arm}-${item.seed}"]
    plots: ["reports/cdlam/curves/acwm/${item.arm}-${item.seed}/plots/metrics": {x: step}]
    deps: [
      data/cdlam/videos, "data/cdlam/latents/${item.arm}-${item.seed}", "data/cdlam/pretrained/${item.seed}",
      "data/cdlam/arms/${item.arm}/pretrain_acwm.json", "data/cdlam/arms/${item.arm}/acwm.json",
      stages/cdlam/acwm.py, src/worldloom/cdlam/acwm.py, src/worldloom/cdlam/bridge.py, src/worldloom/cdlam/config.py,
      src/worldloom/cdlam/decoder.py, src/worldloom/cdlam/lam.py, src/worldloom/cdlam/losses.py,
      src/worldloom/cdlam/motion_layers.py, src/worldloom/cdlam/objective.py, src/worldloom/cdlam/painter.py,
      src/worldloom/cdlam/training.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py,
      src/worldloom/nn/kernels.py, src/worldloom/nn/layers.py, src/worldloom/nn/normaliser.py,
      src/worldloom/nn/pixels.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
      src/worldloom/pipeline/stage.py, src/worldloom/recipes/cdlam/paths.py, src/worldloom/store/checkpoints.py,
      src/worldloom/store/folders.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py,
      src/worldloom/training/config.py, src/worldloom/training/hardware.py, src/worldloom/training/loop.py,
      src/worldloom/training/optimiser.py, src/worldloom/training/snapshots.py, src/worldloom/training/windows.py,
      src/worldloom/verbs/primitives.py]

  cdlam_bridge:
    matrix: {arm: "${cdlam.arms}", seed: "${cdlam.seeds}"}
    cmd: PYTHONPATH=src python stages/cdlam/bridge.py ${item.arm} ${item.seed}
    params: [hardware]
    outs: ["data/cdlam/bridges/${item.arm}-${item.seed}"]
    plots: ["reports/cdlam/curves/bridge/${item.arm}-${item.seed}/plots/metrics": {x: step}]
    deps: [
      data/cdlam/videos, "data/cdlam/latents/${item.arm}-${item.seed}", "data/cdlam/arms/${item.arm}/bridge.json",
      stages/cdlam/bridge.py, src/worldloom/cdlam/bridge.py, src/worldloom/cdlam/config.py,
      src/worldloom/cdlam/train_bridge.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py,
      src/worldloom/nn/kernels.py, src/worldloom/nn/normaliser.py, src/worldloom/pipeline/errors.py,
      src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py,
      src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py, src/worldloom/recipes/cdlam/paths.py,
      src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py, src/worldloom/store/sequences.py,
      src/worldloom/store/shards.py, src/worldloom/training/config.py, src/worldloom/training/hardware.py,
      src/worldloom/training/loop.py, src/worldloom/training/optimiser.py, src/worldloom/training/snapshots.py]

  cdlam_adapt:
    matrix: {arm: "${cdlam.arms}", seed: "${cdlam.seeds}"}
    cmd: PYTHONPATH=src python stages/cdlam/adapt.py ${item.arm} ${item.seed}
    params: [hardware]
    outs: ["data/cdlam/adapted/${item.arm}-${item.seed}"]
    plots: ["reports/cdlam/curves/adapt/${item.arm}-${item.seed}/plots/metrics": {x: step}]
    deps: [
      data/cdlam/videos, "data/cdlam/acwms/${item.arm}-${item.seed}", "data/cdlam/bridges/${item.arm}-${item.seed}",
      "data/cdlam/arms/${item.arm}/adapt.json", "data/cdlam/arms/${item.arm}/curve.json",
      stages/cdlam/adapt.py, src/worldloom/cdlam/acwm.py, src/worldloom/cdlam/bridge.py, src/worldloom/cdlam/config.py,
      src/worldloom/cdlam/decoder.py, src/worldloom/cdlam/lam.py, src/worldloom/cdlam/losses.py,
      src/worldloom/cdlam/motion_layers.py, src/worldloom/cdlam/objective.py, src/worldloom/cdlam/painter.py,
      src/worldloom/cdlam/training.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py,
      src/worldloom/nn/kernels.py, src/worldloom/nn/layers.py, src/worldloom/nn/normaliser.py,
      src/worldloom/nn/pixels.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
      src/worldloom/pipeline/stage.py, src/worldloom/recipes/cdlam/paths.py, src/worldloom/store/checkpoints.py,
      src/worldloom/store/folders.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py,
      src/worldloom/training/config.py, src/worldloom/training/hardware.py, src/worldloom/training/loop.py,
      src/worldloom/training/optimiser.py, src/worldloom/training/snapshots.py, src/worldloom/training/windows.py,
      src/worldloom/verbs/primitives.py]

  cdlam_rollout:
    matrix: {arm: "${cdlam.arms}", seed: "${cdlam.seeds}"}
    cmd: PYTHONPATH=src python stages/cdlam/rollout.py ${item.arm} ${item.seed}
    params: [hardware]
    outs: ["data/cdlam/rollouts/${item.arm}-${item.seed}"]
    deps: [
      data/cdlam/videos, data/cdlam/clips, "data/cdlam/latents/${item.arm}-${item.seed}",
      "data/cdlam/acwms/${item.arm}-${item.seed}", "data/cdlam/bridges/${item.arm}-${item.seed}",
      "data/cdlam/adapted/${item.arm}-${item.seed}", "data/cdlam/arms/${item.arm}/curve.json",
      stages/cdlam/rollout.py, src/worldloom/cdlam/acwm.py, src/worldloom/cdlam/bridge.py,
      src/worldloom/cdlam/conditions.py, src/worldloom/cdlam/config.py, src/worldloom/cdlam/decoder.py,
      src/worldloom/cdlam/motion_layers.py, src/worldloom/cdlam/painter.py, src/worldloom/cdlam/rollouts.py,
      src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py, src/worldloom/nn/kernels.py,
      src/worldloom/nn/layers.py, src/worldloom/nn/normaliser.py, src/worldloom/nn/pixels.py,
      src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py,
      src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
      src/worldloom/recipes/cdlam/paths.py, src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py,
      src/worldloom/store/sequences.py, src/worldloom/store/shards.py, src/worldloom/training/config.py,
      src/worldloom/training/hardware.py]

  cdlam_fdce:
    matrix: {arm: "${cdlam.arms}", seed: "${cdlam.seeds}"}
    cmd: PYTHONPATH=src python stages/cdlam/fdce.py ${item.arm} ${item.seed}
    params: [cdlam.eval.lpips]
    outs: ["data/cdlam/scores/${item.arm}-${item.seed}"]
    deps: [
      data/cdlam/clips, "data/cdlam/rollouts/${item.arm}-${item.seed}",
      stages/cdlam/fdce.py, src/worldloom/cdlam/clips.py, src/worldloom/cdlam/conditions.py,
      src/worldloom/cdlam/scoring.py, src/worldloom/motion/fdce.py, src/worldloom/motion/flow.py,
      src/worldloom/motion/masks.py, src/worldloom/motion/tracker.py, src/worldloom/pipeline/errors.py,
      src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py,
      src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py, src/worldloom/recipes/cdlam/paths.py,
      src/worldloom/stats/image_scores.py, src/worldloom/store/folders.py, src/worldloom/store/sequences.py,
      src/worldloom/store/shards.py, src/worldloom/verbs/primitives.py]

  cdlam_policies:
    matrix: {arm: "${cdlam.arms}", seed: "${cdlam.seeds}"}
    cmd: PYTHONPATH=src python stages/cdlam/policies.py ${item.arm} ${item.seed}
    params: [seed, hardware, cdlam.sources, cdlam.actions.kind, cdlam.world, cdlam.eval.frames, cdlam.eval.policy_scenes]
    outs: ["data/cdlam/policies/${item.arm}-${item.seed}"]
    deps: [
      data/cdlam/videos, "data/cdlam/bridges/${item.arm}-${item.seed}", "data/cdlam/adapted/${item.arm}-${item.seed}",
      stages/cdlam/policies.py, src/worldloom/cdlam/acwm.py, src/worldloom/cdlam/bridge.py,
      src/worldloom/cdlam/config.py, src/worldloom/cdlam/decoder.py, src/worldloom/cdlam/motion_layers.py,
      src/worldloom/cdlam/painter.py, src/worldloom/cdlam/policy_ranking.py, src/worldloom/motion/flow.py,
      src/worldloom/motion/tracker.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py,
      src/worldloom/nn/kernels.py, src/worldloom/nn/layers.py, src/worldloom/nn/normaliser.py,
      src/worldloom/nn/pixels.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
      src/worldloom/pipeline/stage.py, src/worldloom/recipes/cdlam/paths.py, src/worldloom/sources/folders.py,
      src/worldloom/sources/recordings.py, src/worldloom/sources/video.py, src/worldloom/store/checkpoints.py,
      src/worldloom/store/folders.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py,
      src/worldloom/store/video_files.py, src/worldloom/training/config.py, src/worldloom/training/hardware.py,
      src/worldloom/worlds/tabletop/dataset.py, src/worldloom/worlds/tabletop/filming.py,
      src/worldloom/worlds/tabletop/policies.py, src/worldloom/worlds/tabletop/skills.py,
      src/worldloom/worlds/tabletop/sprites.py]

  cdlam_eval:
    cmd: PYTHONPATH=src python stages/cdlam/eval.py
    params: [cdlam.arms, cdlam.seeds]
    outs: [reports/cdlam/results.parquet, reports/cdlam/claims.json, reports/cdlam/claims_left_out.json]
    metrics: [reports/cdlam/metrics.json]
    deps: [
      data/cdlam/clips, data/cdlam/audits, data/cdlam/bridges, data/cdlam/scores, data/cdlam/lams, data/cdlam/adapted,
      data/cdlam/policies,
      stages/cdlam/eval.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
      src/worldloom/recipes/cdlam/paths.py, src/worldloom/recipes/cdlam/results.py, src/worldloom/recipes/runs.py,
      src/worldloom/stats/bootstrap.py, src/worldloom/stats/claims.py, src/worldloom/stats/constant.py,
      src/worldloom/stats/ranks.py, src/worldloom/store/folders.py, src/worldloom/store/sequences.py,
      src/worldloom/store/shards.py]

  cdlam_report:
    cmd: PYTHONPATH=src python stages/cdlam/report.py
    params: [preset, cdlam.arms, cdlam.seeds, cdlam.audit.shift_pixels, cdlam.report_videos]
    outs: [reports/cdlam/index.html]
    deps: [
      data/cdlam/videos, data/cdlam/masks, data/cdlam/verbs, data/cdlam/clips, data/cdlam/rollouts, data/cdlam/scores,
      data/cdlam/policies, reports/cdlam/results.parquet, reports/cdlam/claims.json, reports/cdlam/claims_left_out.json,
      stages/cdlam/report.py, src/worldloom/cdlam/clips.py, src/worldloom/cdlam/conditions.py,
      src/worldloom/motion/flow.py, src/worldloom/motion/masks.py, src/worldloom/motion/tracker.py,
      src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py,
      src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
      src/worldloom/recipes/cdlam/paths.py, src/worldloom/recipes/cdlam/report.py,
      src/worldloom/recipes/cdlam/results.py, src/worldloom/recipes/runs.py, src/worldloom/report/page.html,
      src/worldloom/report/page.py, src/worldloom/report/pictures.py, src/worldloom/stats/bootstrap.py,
      src/worldloom/stats/claims.py, src/worldloom/stats/constant.py, src/worldloom/stats/ranks.py,
      src/worldloom/store/folders.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py,
      src/worldloom/store/video_files.py, src/worldloom/verbs/primitives.py]

  prm_params:
    cmd: PYTHONPATH=src python stages/prm/params.py
    params: [params.yaml: ]
    outs: [data/prm/params_checked.json]
    deps: [
      stages/prm/params.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py, src/worldloom/nn/kernels.py,
      src/worldloom/nn/layers.py, src/worldloom/nn/pixels.py, src/worldloom/pipeline/errors.py,
      src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py,
      src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py, src/worldloom/prm/collapse.py,
      src/worldloom/prm/config.py, src/worldloom/prm/decoder.py, src/worldloom/prm/drawing.py,
      src/worldloom/prm/encoder.py, src/worldloom/prm/losses.py, src/worldloom/prm/model.py,
      src/worldloom/prm/open_loop.py, src/worldloom/prm/play.py, src/worldloom/prm/predictor.py,
      src/worldloom/prm/rssm.py, src/worldloom/prm/world_models.py, src/worldloom/recipes/prm/params.py,
      src/worldloom/recipes/prm/paths.py, src/worldloom/recipes/shared.py, src/worldloom/sources/folders.py,
      src/worldloom/sources/recordings.py, src/worldloom/sources/splits.py, src/worldloom/sources/video.py,
      src/worldloom/stats/image_scores.py, src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py,
      src/worldloom/store/sequences.py, src/worldloom/store/shards.py, src/worldloom/training/config.py,
      src/worldloom/training/hardware.py, src/worldloom/worlds/games.py]

  prm_data:
    cmd: PYTHONPATH=src python stages/prm/data.py
    params: [seed, prm.games, prm.play]
    outs: [data/prm/play]
    deps: [
      data/prm/params_checked.json,
      stages/prm/data.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py, src/worldloom/pipeline/resume.py,
      src/worldloom/pipeline/stage.py, src/worldloom/recipes/prm/paths.py, src/worldloom/store/folders.py,
      src/worldloom/store/sequences.py, src/worldloom/store/shards.py, src/worldloom/worlds/games.py]

  prm_arm:
    cmd: PYTHONPATH=src python stages/prm/arm.py
    params: [prm.arms, prm.model, prm.rssm, prm.train, prm.refit]
    outs: [data/prm/arms]
    deps: [
      data/prm/params_checked.json,
      stages/prm/arm.py, src/worldloom/nn/config.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
      src/worldloom/prm/config.py, src/worldloom/recipes/prm/paths.py, src/worldloom/store/folders.py,
      src/worldloom/training/config.py]

  prm_train:
    matrix: {arm: "${prm.arms}", seed: "${prm.seeds}"}
    cmd: PYTHONPATH=src python stages/prm/train.py ${item.arm} ${item.seed}
    params: [hardware]
    outs: ["data/prm/models/${item.arm}-${item.seed}"]
    plots: ["reports/prm/curves/train/${item.arm}-${item.seed}/plots/metrics": {x: step}]
    deps: [
      data/prm/play, "data/prm/arms/${item.arm}.json",
      stages/prm/train.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py, src/worldloom/nn/kernels.py,
      src/worldloom/nn/layers.py, src/worldloom/nn/pixels.py, src/worldloom/pipeline/errors.py,
      src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py,
      src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py, src/worldloom/prm/config.py,
      src/worldloom/prm/drawing.py, src/worldloom/prm/encoder.py, src/worldloom/prm/losses.py,
      src/worldloom/prm/model.py, src/worldloom/prm/play.py, src/worldloom/prm/predictor.py, src/worldloom/prm/rssm.py,
      src/worldloom/prm/training.py, src/worldloom/prm/world_models.py, src/worldloom/recipes/prm/paths.py,
      src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py, src/worldloom/store/sequences.py,
      src/worldloom/store/shards.py, src/worldloom/training/config.py, src/worldloom/training/hardware.py,
      src/worldloom/training/loop.py, src/worldloom/training/optimiser.py, src/worldloom/training/snapshots.py,
      src/worldloom/training/windows.py]

  prm_decoder:
    matrix: {arm: "${prm.arms}", seed: "${prm.seeds}"}
    cmd: PYTHONPATH=src python stages/prm/decoder.py ${item.arm} ${item.seed}
    params: [hardware, prm.decoder]
    outs: ["data/prm/decoders/${item.arm}-${item.seed}"]
    plots: ["reports/prm/curves/decoder/${item.arm}-${item.seed}/plots/metrics": {x: step}]
    deps: [
      data/prm/play, "data/prm/models/${item.arm}-${item.seed}",
      stages/prm/decoder.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py, src/worldloom/nn/kernels.py,
      src/worldloom/nn/layers.py, src/worldloom/nn/pixels.py, src/worldloom/pipeline/errors.py,
      src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py,
      src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py, src/worldloom/prm/config.py,
      src/worldloom/prm/decoder.py, src/worldloom/prm/drawing.py, src/worldloom/prm/encoder.py,
      src/worldloom/prm/losses.py, src/worldloom/prm/model.py, src/worldloom/prm/play.py,
      src/worldloom/prm/predictor.py, src/worldloom/prm/rssm.py, src/worldloom/prm/train_decoder.py,
      src/worldloom/prm/world_models.py, src/worldloom/recipes/prm/paths.py, src/worldloom/store/checkpoints.py,
      src/worldloom/store/folders.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py,
      src/worldloom/training/config.py, src/worldloom/training/hardware.py, src/worldloom/training/loop.py,
      src/worldloom/training/optimiser.py, src/worldloom/training/snapshots.py]

  prm_rollout:
    matrix: {arm: "${prm.arms}", seed: "${prm.seeds}"}
    cmd: PYTHONPATH=src python stages/prm/rollout.py ${item.arm} ${item.seed}
    params: [hardware, prm.eval]
    outs: ["data/prm/rollouts/${item.arm}-${item.seed}"]
    deps: [
      data/prm/play, "data/prm/models/${item.arm}-${item.seed}", "data/prm/decoders/${item.arm}-${item.seed}",
      stages/prm/rollout.py, src/worldloom/nn/config.py, src/worldloom/nn/data_parallel.py, src/worldloom/nn/kernels.py,
      src/worldloom/nn/layers.py, src/worldloom/nn/pixels.py, src/worldloom/pipeline/errors.py,
      src/worldloom/pipeline/params.py, src/worldloom/pipeline/processes.py, src/worldloom/pipeline/progress.py,
      src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py, src/worldloom/prm/collapse.py,
      src/worldloom/prm/config.py, src/worldloom/prm/decoder.py, src/worldloom/prm/drawing.py,
      src/worldloom/prm/encoder.py, src/worldloom/prm/losses.py, src/worldloom/prm/model.py,
      src/worldloom/prm/open_loop.py, src/worldloom/prm/play.py, src/worldloom/prm/predictor.py,
      src/worldloom/prm/rssm.py, src/worldloom/prm/world_models.py, src/worldloom/recipes/prm/paths.py,
      src/worldloom/stats/image_scores.py, src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py,
      src/worldloom/store/sequences.py, src/worldloom/store/shards.py, src/worldloom/training/config.py,
      src/worldloom/training/hardware.py]

  prm_eval:
    cmd: PYTHONPATH=src python stages/prm/eval.py
    params: [prm.arms, prm.seeds]
    outs: [reports/prm/results.parquet, reports/prm/claims.json, reports/prm/claims_left_out.json, reports/prm/horizon.csv]
    metrics: [reports/prm/metrics.json]
    deps: [
      data/prm/rollouts,
      stages/prm/eval.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
      src/worldloom/prm/horizons.py, src/worldloom/recipes/prm/paths.py, src/worldloom/recipes/prm/results.py,
      src/worldloom/recipes/runs.py, src/worldloom/stats/bootstrap.py, src/worldloom/stats/claims.py,
      src/worldloom/store/folders.py]

  prm_report:
    cmd: PYTHONPATH=src python stages/prm/report.py
    params: [preset, prm.arms, prm.seeds]
    outs: [reports/prm/index.html]
    deps: [
      data/prm/rollouts, reports/prm/claims.json, reports/prm/claims_left_out.json,
      stages/prm/report.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
      src/worldloom/prm/horizons.py, src/worldloom/recipes/prm/paths.py, src/worldloom/recipes/prm/report.py,
      src/worldloom/recipes/prm/results.py, src/worldloom/recipes/runs.py, src/worldloom/report/page.html,
      src/worldloom/report/page.py, src/worldloom/report/pictures.py, src/worldloom/stats/bootstrap.py,
      src/worldloom/stats/claims.py, src/worldloom/store/folders.py, src/worldloom/store/sequences.py,
      src/worldloom/store/shards.py, src/worldloom/store/video_files.py]

  study:
    foreach: ${studies}
    do:
      cmd: PYTHONPATH=src python stages/study.py ${key} ${item}
      params: [preset]
      outs: ["reports/studies/${key}"]
      deps: [
        "reports/${item}/index.html", "reports/${item}/metrics.json", "reports/${item}/claims.json",
        "reports/${item}/results.parquet",
        stages/study.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
        src/worldloom/pipeline/processes.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
        src/worldloom/recipes/papers.py, src/worldloom/recipes/papers.yaml, src/worldloom/recipes/scores.py,
        src/worldloom/recipes/studies.py, src/worldloom/report/page.html, src/worldloom/report/page.py,
        src/worldloom/report/pictures.py, src/worldloom/stats/bootstrap.py, src/worldloom/stats/claims.py,
        src/worldloom/stats/constant.py, src/worldloom/store/folders.py, src/worldloom/store/sequences.py,
        src/worldloom/store/shards.py, src/worldloom/store/video_files.py]

  report:
    cmd: PYTHONPATH=src python stages/report.py
    params: [preset, studies]
    outs: [reports/index.html]
    deps: [
      reports/prm/index.html, reports/prm/claims.json, reports/prm/claims_left_out.json, reports/reason/index.html,
      reports/reason/claims.json, reports/reason/claims_left_out.json, reports/plan/index.html,
      reports/plan/claims.json, reports/plan/claims_left_out.json, reports/cdlam/index.html, reports/cdlam/claims.json,
      reports/cdlam/claims_left_out.json,
      stages/report.py, src/worldloom/pipeline/errors.py, src/worldloom/pipeline/params.py,
      src/worldloom/pipeline/processes.py, src/worldloom/pipeline/resume.py, src/worldloom/pipeline/stage.py,
      src/worldloom/recipes/papers.py, src/worldloom/recipes/papers.yaml, src/worldloom/report/page.html,
      src/worldloom/report/page.py, src/worldloom/stats/bootstrap.py, src/worldloom/stats/claims.py,
      src/worldloom/store/folders.py, src/worldloom/store/sequences.py, src/worldloom/store/shards.py]

plots:
  - reports/reason/horizon.csv: {x: horizon, y: [error, copy_error], y_label: slot MSE, title: Slot error against horizon, template: linear}
  - reports/prm/horizon.csv: {x: step, y: [model, copy, shuffled], y_label: MSE, title: Latent MSE on known games, template: linear}
