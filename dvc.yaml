# The graph. In each `deps`, the entries from stages/ on are the stage's code: `make deps` writes them.
stages:
  reason_params:
    cmd: PYTHONPATH=src python stages/reason/params.py
    params: [params.yaml: ]
    outs: [data/reason/params_checked.json]
    deps: [
      stages/reason/params.py, src/worldloom/cjepa/aloe.py, src/worldloom/cjepa/arms.py, src/worldloom/cjepa/masking.py,
      src/worldloom/cjepa/predictor.py, src/worldloom/cjepa/rollout.py, src/worldloom/cjepa/vqa.py,
      src/worldloom/errors.py, src/worldloom/params.py, src/worldloom/perception/dinov2.py,
      src/worldloom/perception/duplicate_slots.py, src/worldloom/perception/features.py,
      src/worldloom/perception/pretrained.py, src/worldloom/perception/slot_attention.py,
      src/worldloom/perception/videosaur.py, src/worldloom/progress.py, src/worldloom/recipes/reason/params.py,
      src/worldloom/recipes/reason/paths.py, src/worldloom/recipes/shared.py, src/worldloom/sources/decoding.py,
      src/worldloom/sources/splits.py, src/worldloom/sources/video.py, src/worldloom/stage.py,
      src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py, src/worldloom/store/questions.py,
      src/worldloom/store/sequences.py, src/worldloom/store/video_files.py, src/worldloom/training/hardware.py,
      src/worldloom/training/layers.py, src/worldloom/training/loop.py, src/worldloom/training/muon.py,
      src/worldloom/training/normaliser.py, src/worldloom/training/windows.py,
      src/worldloom/worlds/collisions/dataset.py, src/worldloom/worlds/collisions/drawing.py,
      src/worldloom/worlds/collisions/physics.py, src/worldloom/worlds/collisions/programs.py,
      src/worldloom/worlds/collisions/questions.py]

  reason_data:
    cmd: PYTHONPATH=src python stages/reason/data.py
    params: [seed, reason.source, reason.world]
    outs: [data/reason/world]
    deps: [
      data/reason/params_checked.json,
      stages/reason/data.py, src/worldloom/errors.py, src/worldloom/params.py, src/worldloom/progress.py,
      src/worldloom/recipes/reason/paths.py, src/worldloom/stage.py, src/worldloom/store/folders.py,
      src/worldloom/store/video_files.py, src/worldloom/worlds/collisions/dataset.py,
      src/worldloom/worlds/collisions/drawing.py, src/worldloom/worlds/collisions/physics.py,
      src/worldloom/worlds/collisions/programs.py, src/worldloom/worlds/collisions/questions.py]

  reason_decode:
    cmd: PYTHONPATH=src python stages/reason/decode.py
    params: [seed, split, video, reason.source, reason.decode]
    outs: [data/reason/decoded]
    deps: [
      data/reason/params_checked.json, "${reason.source}",
      stages/reason/decode.py, src/worldloom/errors.py, src/worldloom/params.py, src/worldloom/progress.py,
      src/worldloom/recipes/reason/paths.py, src/worldloom/sources/clevrer.py, src/worldloom/sources/decoding.py,
      src/worldloom/sources/folders.py, src/worldloom/sources/ingest.py, src/worldloom/sources/splits.py,
      src/worldloom/sources/video.py, src/worldloom/stage.py, src/worldloom/store/folders.py,
      src/worldloom/store/questions.py, src/worldloom/store/sequences.py]

  reason_features:
    foreach: ${reason.encoders}
    do:
      cmd: PYTHONPATH=src python stages/reason/features.py ${key}
      params: [seed, hardware, "reason.encoders.${key}.features"]
      outs: ["data/reason/features/${key}"]
      deps: [
        data/reason/decoded/episodes,
        stages/reason/features.py, src/worldloom/errors.py, src/worldloom/params.py, src/worldloom/perception/dinov2.py,
        src/worldloom/perception/features.py, src/worldloom/perception/pretrained.py, src/worldloom/progress.py,
        src/worldloom/recipes/reason/paths.py, src/worldloom/stage.py, src/worldloom/store/checkpoints.py,
        src/worldloom/store/folders.py, src/worldloom/store/sequences.py, src/worldloom/training/hardware.py]

  reason_encoder:
    foreach: ${reason.encoders}
    do:
      cmd: PYTHONPATH=src python stages/reason/encoder.py ${key}
      params: [seed, hardware, "reason.encoders.${key}.model", "reason.encoders.${key}.train"]
      outs: ["data/reason/encoders/${key}"]
      plots: ["reports/reason/curves/encoder/${key}/plots/metrics"]
      deps: [
        "data/reason/features/${key}",
        stages/reason/encoder.py, src/worldloom/errors.py, src/worldloom/params.py, src/worldloom/perception/dinov2.py,
        src/worldloom/perception/duplicate_slots.py, src/worldloom/perception/features.py,
        src/worldloom/perception/pretrained.py, src/worldloom/perception/relinking.py,
        src/worldloom/perception/slot_attention.py, src/worldloom/perception/slot_encoder.py,
        src/worldloom/perception/videosaur.py, src/worldloom/progress.py, src/worldloom/recipes/reason/paths.py,
        src/worldloom/stage.py, src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py,
        src/worldloom/store/sequences.py, src/worldloom/training/hardware.py, src/worldloom/training/layers.py,
        src/worldloom/training/loop.py, src/worldloom/training/muon.py, src/worldloom/training/windows.py]

  reason_slots:
    foreach: ${reason.encoders}
    do:
      cmd: PYTHONPATH=src python stages/reason/slots.py ${key}
      params: [hardware]
      outs: ["data/reason/slots/${key}"]
      deps: [
        data/reason/decoded/episodes, "data/reason/encoders/${key}",
        stages/reason/slots.py, src/worldloom/errors.py, src/worldloom/params.py, src/worldloom/perception/dinov2.py,
        src/worldloom/perception/duplicate_slots.py, src/worldloom/perception/extraction.py,
        src/worldloom/perception/features.py, src/worldloom/perception/pretrained.py,
        src/worldloom/perception/relinking.py, src/worldloom/perception/slot_attention.py,
        src/worldloom/perception/slot_encoder.py, src/worldloom/perception/videosaur.py, src/worldloom/progress.py,
        src/worldloom/recipes/reason/paths.py, src/worldloom/stage.py, src/worldloom/store/checkpoints.py,
        src/worldloom/store/folders.py, src/worldloom/store/sequences.py, src/worldloom/training/hardware.py,
        src/worldloom/training/layers.py, src/worldloom/training/loop.py, src/worldloom/training/muon.py,
        src/worldloom/training/windows.py]

  reason_grade:
    foreach: ${reason.encoders}
    do:
      cmd: PYTHONPATH=src python stages/reason/grade.py ${key}
      outs: ["data/reason/grades/${key}.parquet"]
      deps: [
        data/reason/decoded/truth, "data/reason/encoders/${key}", "data/reason/slots/${key}",
        stages/reason/grade.py, src/worldloom/errors.py, src/worldloom/params.py, src/worldloom/perception/dinov2.py,
        src/worldloom/perception/duplicate_slots.py, src/worldloom/perception/features.py,
        src/worldloom/perception/grade_slots.py, src/worldloom/perception/grading.py,
        src/worldloom/perception/pretrained.py, src/worldloom/perception/relinking.py,
        src/worldloom/perception/slot_attention.py, src/worldloom/perception/slot_encoder.py,
        src/worldloom/perception/videosaur.py, src/worldloom/progress.py, src/worldloom/recipes/reason/paths.py,
        src/worldloom/stage.py, src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py,
        src/worldloom/store/sequences.py, src/worldloom/training/hardware.py, src/worldloom/training/layers.py,
        src/worldloom/training/loop.py, src/worldloom/training/muon.py, src/worldloom/training/windows.py]

  # An arm's file holds a digest of its slots, so later stages reach the right slots through it.
  reason_arm:
    foreach: ${reason.arms}
    do:
      cmd: PYTHONPATH=src python stages/reason/arm.py ${key}
      params: [mask, reason.encoder, reason.predictor, reason.train, "reason.arms.${key}"]
      outs: ["data/reason/arms/${key}.json"]
      deps: [
        data/reason/slots, data/reason/grades,
        stages/reason/arm.py, src/worldloom/cjepa/arms.py, src/worldloom/cjepa/masking.py,
        src/worldloom/cjepa/predictor.py, src/worldloom/errors.py, src/worldloom/params.py, src/worldloom/progress.py,
        src/worldloom/recipes/reason/paths.py, src/worldloom/stage.py, src/worldloom/store/checkpoints.py,
        src/worldloom/store/folders.py, src/worldloom/training/hardware.py, src/worldloom/training/layers.py,
        src/worldloom/training/loop.py, src/worldloom/training/muon.py, src/worldloom/training/normaliser.py]

  reason_train:
    matrix: {arm: "${reason.arms}", seed: "${reason.seeds}"}
    cmd: PYTHONPATH=src python stages/reason/train.py ${item.arm} ${item.seed}
    params: [hardware]
    outs: ["data/reason/predictors/${item.arm}-${item.seed}"]
    plots: ["reports/reason/curves/train/${item.arm}-${item.seed}/plots/metrics"]
    deps: [
      "data/reason/arms/${item.arm}.json",
      stages/reason/train.py, src/worldloom/cjepa/arms.py, src/worldloom/cjepa/masking.py,
      src/worldloom/cjepa/predictor.py, src/worldloom/cjepa/train_predictor.py, src/worldloom/errors.py,
      src/worldloom/params.py, src/worldloom/progress.py, src/worldloom/recipes/reason/paths.py, src/worldloom/stage.py,
      src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py, src/worldloom/store/sequences.py,
      src/worldloom/training/hardware.py, src/worldloom/training/layers.py, src/worldloom/training/loop.py,
      src/worldloom/training/muon.py, src/worldloom/training/normaliser.py, src/worldloom/training/windows.py]

  reason_rollout:
    matrix: {arm: "${reason.arms}", seed: "${reason.seeds}"}
    cmd: PYTHONPATH=src python stages/reason/rollout.py ${item.arm} ${item.seed}
    params: [hardware, reason.rollout]
    outs: ["data/reason/rollouts/${item.arm}-${item.seed}"]
    deps: [
      data/reason/decoded/questions, "data/reason/arms/${item.arm}.json",
      "data/reason/predictors/${item.arm}-${item.seed}",
      stages/reason/rollout.py, src/worldloom/cjepa/masking.py, src/worldloom/cjepa/predictor.py,
      src/worldloom/cjepa/rollout.py, src/worldloom/errors.py, src/worldloom/params.py, src/worldloom/progress.py,
      src/worldloom/recipes/reason/paths.py, src/worldloom/stage.py, src/worldloom/store/checkpoints.py,
      src/worldloom/store/folders.py, src/worldloom/store/questions.py, src/worldloom/store/sequences.py,
      src/worldloom/training/hardware.py, src/worldloom/training/layers.py, src/worldloom/training/normaliser.py]

  reason_vqa:
    matrix: {arm: "${reason.arms}", seed: "${reason.seeds}"}
    cmd: PYTHONPATH=src python stages/reason/vqa.py ${item.arm} ${item.seed}
    params: [hardware, reason.vqa]
    outs: ["data/reason/vqa/${item.arm}-${item.seed}"]
    plots: ["reports/reason/curves/vqa/${item.arm}-${item.seed}/plots/metrics"]
    deps: [
      data/reason/decoded/questions, "data/reason/arms/${item.arm}.json",
      "data/reason/rollouts/${item.arm}-${item.seed}/futures",
      stages/reason/vqa.py, src/worldloom/cjepa/aloe.py, src/worldloom/cjepa/vqa.py, src/worldloom/errors.py,
      src/worldloom/params.py, src/worldloom/progress.py, src/worldloom/recipes/reason/paths.py, src/worldloom/stage.py,
      src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py, src/worldloom/store/questions.py,
      src/worldloom/store/sequences.py, src/worldloom/training/hardware.py, src/worldloom/training/layers.py,
      src/worldloom/training/loop.py, src/worldloom/training/muon.py, src/worldloom/training/normaliser.py,
      src/worldloom/training/windows.py]

  reason_vqa_control:
    matrix: {control: [question_only, no_rollout], seed: "${reason.seeds}"}
    cmd: PYTHONPATH=src python stages/reason/vqa.py ${item.control} ${item.seed} ${reason.encoder}
    params: [hardware, reason.vqa]
    outs: ["data/reason/vqa/${item.control}-${item.seed}"]
    plots: ["reports/reason/curves/vqa/${item.control}-${item.seed}/plots/metrics"]
    deps: [
      data/reason/decoded/questions, "data/reason/slots/${reason.encoder}",
      "data/reason/grades/${reason.encoder}.parquet",
      stages/reason/vqa.py, src/worldloom/cjepa/aloe.py, src/worldloom/cjepa/vqa.py, src/worldloom/errors.py,
      src/worldloom/params.py, src/worldloom/progress.py, src/worldloom/recipes/reason/paths.py, src/worldloom/stage.py,
      src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py, src/worldloom/store/questions.py,
      src/worldloom/store/sequences.py, src/worldloom/training/hardware.py, src/worldloom/training/layers.py,
      src/worldloom/training/loop.py, src/worldloom/training/muon.py, src/worldloom/training/normaliser.py,
      src/worldloom/training/windows.py]

  reason_eval:
    cmd: PYTHONPATH=src python stages/reason/eval.py
    params: [reason.arms, reason.seeds]
    outs: [reports/reason/results.parquet, reports/reason/claims.json, reports/reason/claims_left_out.json,
      reports/reason/horizon.csv, reports/reason/submissions]
    metrics: [reports/reason/metrics.json]
    deps: [
      data/reason/decoded/questions, data/reason/grades, data/reason/arms, data/reason/rollouts, data/reason/vqa,
      stages/reason/eval.py, src/worldloom/cjepa/vqa_scores.py, src/worldloom/errors.py, src/worldloom/params.py,
      src/worldloom/recipes/reason/paths.py, src/worldloom/recipes/reason/results.py, src/worldloom/stage.py,
      src/worldloom/stats/bootstrap.py, src/worldloom/stats/claims.py, src/worldloom/store/folders.py,
      src/worldloom/store/questions.py]

  reason_report:
    cmd: PYTHONPATH=src python stages/reason/report.py
    params: [preset, reason.arms, reason.seeds, reason.report_videos]
    outs: [reports/reason/index.html]
    deps: [
      data/reason/decoded, data/reason/encoders, data/reason/slots, data/reason/grades, data/reason/arms,
      data/reason/rollouts, reports/reason/results.parquet, reports/reason/claims.json,
      reports/reason/claims_left_out.json,
      stages/reason/report.py, src/worldloom/cjepa/vqa_scores.py, src/worldloom/errors.py, src/worldloom/params.py,
      src/worldloom/perception/dinov2.py, src/worldloom/perception/duplicate_slots.py,
      src/worldloom/perception/features.py, src/worldloom/perception/grade_slots.py,
      src/worldloom/perception/grading.py, src/worldloom/perception/pretrained.py,
      src/worldloom/perception/relinking.py, src/worldloom/perception/slot_attention.py,
      src/worldloom/perception/slot_encoder.py, src/worldloom/perception/videosaur.py, src/worldloom/progress.py,
      src/worldloom/recipes/reason/paths.py, src/worldloom/recipes/reason/report.py,
      src/worldloom/recipes/reason/results.py, src/worldloom/report/page.html, src/worldloom/report/page.py,
      src/worldloom/report/pictures.py, src/worldloom/stage.py, src/worldloom/stats/bootstrap.py,
      src/worldloom/stats/claims.py, src/worldloom/store/checkpoints.py, src/worldloom/store/folders.py,
      src/worldloom/store/questions.py, src/worldloom/store/sequences.py, src/worldloom/store/video_files.py,
      src/worldloom/training/hardware.py, src/worldloom/training/layers.py, src/worldloom/training/loop.py,
      src/worldloom/training/muon.py, src/worldloom/training/windows.py]

  report:
    cmd: PYTHONPATH=src python stages/report.py
    params: [preset]
    outs: [reports/index.html]
    deps: [
      reports/reason/index.html, reports/reason/claims.json, reports/reason/claims_left_out.json,
      stages/report.py, src/worldloom/errors.py, src/worldloom/params.py, src/worldloom/report/page.html,
      src/worldloom/report/page.py, src/worldloom/stage.py, src/worldloom/stats/bootstrap.py,
      src/worldloom/store/folders.py]

plots:
  - reports/reason/horizon.csv: {x: horizon, y: [error, copy_error], title: Slot error against horizon, template: linear}
