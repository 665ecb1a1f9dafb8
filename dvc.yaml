# The graph. A stage lists its command, the params and files that it reads, and what it writes.
# `stages/run.py reason/data` runs stages/reason/data.py.
stages:
  # Runs every time, and fingerprints the code of each stage, arm and encoder. A stage depends on its
  # files under data/code, so it reruns when code that it uses changes, and not for a comment.
  # DVC parses params.yaml again for each stage with `params`, so most name data/code/params/KEY instead.
  code:
    cmd: PYTHONPATH=src python stages/fingerprints.py
    always_changed: true
    outs: [data/code, built-in]  # the second stands for a simulated source, as a dep must be a path

  # ---- reason: C-JEPA on object slots, then question answering

  # It depends on the file: as `params`, every value would go into dvc.lock, which DVC is slow to rewrite.
  reason_params:
    cmd: PYTHONPATH=src python stages/run.py reason/params
    deps: [data/code/reason_params, data/code/trainers/reason, params.yaml]
    outs: [data/reason/params_checked.json]

  reason_data:
    cmd: PYTHONPATH=src python stages/run.py reason/data
    params: [seed, reason.source, reason.world]
    deps: [data/code/reason_data, data/reason/params_checked.json]
    outs: [data/reason/world]

  reason_decode:
    cmd: PYTHONPATH=src python stages/run.py reason/decode
    params: [seed, split, video, reason.source, reason.decode]
    deps: [data/code/reason_decode, data/reason/params_checked.json, data/reason/world, "${reason.source}"]
    outs: [data/reason/decoded]

  reason_encoder:
    foreach: ${reason.encoders}
    do:
      cmd: PYTHONPATH=src python stages/run.py encoder reason ${key}
      params: [seed, hardware, "reason.encoders.${key}"]
      deps: [data/code/reason_encoder, "data/code/trainers/reason/encoders/${key}", data/reason/decoded/episodes]
      outs: ["data/reason/encoders/${key}"]
      plots: ["reports/reason/curves/encoder/${key}/plots/metrics": {x: step}]

  reason_slots:
    foreach: ${reason.encoders}
    do:
      cmd: PYTHONPATH=src python stages/run.py reason/slots ${key}
      deps: [data/code/reason_slots, data/code/params/hardware, "data/code/models/reason/encoders/${key}",
        data/reason/decoded/episodes, data/reason/decoded/annotations, data/reason/decoded/truth,
        "data/reason/encoders/${key}"]
      outs: ["data/reason/slots/${key}", "data/reason/grades/${key}.parquet", "data/reason/objects/${key}"]

  reason_published:
    foreach: ${reason.published_slots}
    do:
      cmd: PYTHONPATH=src python stages/run.py reason/published ${key}
      params: ["reason.published_slots.${key}"]
      deps: [data/code/reason_published, data/reason/decoded/episodes, "${item}"]
      outs: ["data/reason/slots/${key}", "data/reason/encoders/${key}", "data/reason/grades/${key}.parquet",
        "data/reason/objects/${key}", "data/reason/probes/${key}"]

  reason_probes:
    foreach: ${reason.encoders}
    do:
      cmd: PYTHONPATH=src python stages/run.py reason/probes ${key}
      deps: [data/code/reason_probes, data/code/params/seed, data/code/params/hardware, data/code/params/reason.vqa,
        data/reason/decoded/questions, data/reason/decoded/annotations, "data/reason/slots/${key}"]
      outs: ["data/reason/probes/${key}"]
      plots: ["reports/reason/curves/probes/${key}/plots/metrics": {x: step}]

  # A path cannot name an arm's encoder. So these files hold digests of that encoder's slots, objects
  # and probes, and later stages depend on those through them.
  reason_arm:
    cmd: PYTHONPATH=src python stages/run.py reason/arm
    params: [mask, reason.encoder, reason.predictor, reason.train, reason.arms]
    deps: [data/code/reason_arm, data/reason/slots, data/reason/objects, data/reason/probes]
    outs: [data/reason/arms]

  reason_train:
    matrix: {arm: "${reason.arms}", seed: "${reason.seeds}"}
    cmd: PYTHONPATH=src python stages/run.py reason/train ${item.arm} ${item.seed}
    deps: [data/code/reason_train, data/code/params/hardware, "data/code/trainers/reason/arms/${item.arm}",
      "data/reason/arms/${item.arm}.json"]
    outs: ["data/reason/predictors/${item.arm}-${item.seed}"]
    plots: ["reports/reason/curves/train/${item.arm}-${item.seed}/plots/metrics": {x: step}]

  reason_vqa:
    matrix: {arm: "${reason.arms}", seed: "${reason.seeds}"}
    cmd: PYTHONPATH=src python stages/run.py reason/vqa ${item.arm} ${item.seed}
    deps: [data/code/reason_vqa, data/code/params/hardware, data/code/params/reason.rollout,
      data/code/params/reason.vqa, "data/code/models/reason/arms/${item.arm}", data/reason/decoded/questions,
      "data/reason/arms/${item.arm}.json", "data/reason/arms/${item.arm}.test.json",
      "data/reason/predictors/${item.arm}-${item.seed}"]
    outs: ["data/reason/rollouts/${item.arm}-${item.seed}", "data/reason/vqa/${item.arm}-${item.seed}"]
    plots: ["reports/reason/curves/vqa/${item.arm}-${item.seed}/plots/metrics": {x: step}]

  reason_vqa_control:
    foreach: ${reason.seeds}
    do:
      cmd: PYTHONPATH=src python stages/run.py reason/controls ${item} ${reason.encoder}
      deps: [data/code/reason_vqa_control, data/code/params/hardware, data/code/params/reason.vqa,
        data/reason/decoded/questions, "data/reason/slots/${reason.encoder}", "data/reason/probes/${reason.encoder}"]
      outs: ["data/reason/vqa/question_only-${item}", "data/reason/vqa/no_rollout-${item}"]
      plots: ["reports/reason/curves/vqa/question_only-${item}/plots/metrics": {x: step},
        "reports/reason/curves/vqa/no_rollout-${item}/plots/metrics": {x: step}]

  reason_eval:
    cmd: PYTHONPATH=src python stages/run.py reason/eval
    deps: [data/code/reason_eval, data/code/params/reason.arms, data/code/params/reason.seeds,
      data/code/params/reason.rollout, data/code/params/reason.source, data/code/origins/reason, data/reason/decoded,
      data/reason/grades, data/reason/arms, data/reason/rollouts, data/reason/vqa]
    outs: [reports/reason/results.parquet, reports/reason/origin.json, reports/reason/claims.json,
      reports/reason/claims_left_out.json, reports/reason/horizon.csv, reports/reason/submissions]
    metrics: [reports/reason/metrics.json]

  reason_report:
    cmd: PYTHONPATH=src python stages/run.py reason/report
    deps: [data/code/reason_report, data/code/params/preset, data/code/params/reason.arms,
      data/code/params/reason.seeds, data/code/params/reason.report_videos, data/code/models/reason,
      data/reason/decoded, data/reason/encoders, data/reason/slots, data/reason/grades, data/reason/arms,
      data/reason/objects, data/reason/predictors, data/reason/rollouts, data/reason/vqa,
      reports/reason/results.parquet, reports/reason/claims.json, reports/reason/claims_left_out.json]
    outs: [reports/reason/index.html, reports/reason/index.json]

  # ---- plan: C-JEPA with actions, then planning in Push-T

  plan_params:
    cmd: PYTHONPATH=src python stages/run.py plan/params
    deps: [data/code/plan_params, data/code/trainers/plan, data/code/own_task, params.yaml]
    outs: [data/plan/params_checked.json, data/plan/task.json]

  plan_data:
    cmd: PYTHONPATH=src python stages/run.py plan/data
    params: [seed, plan.source, plan.world]
    deps: [data/code/plan_data, data/plan/params_checked.json, data/plan/task.json]
    outs: [data/plan/world]

  plan_decode:
    cmd: PYTHONPATH=src python stages/run.py plan/decode
    params: [seed, split, video, plan.source, plan.decode]
    deps: [data/code/plan_decode, data/plan/params_checked.json, data/plan/task.json, data/plan/world, "${plan.source}"]
    outs: [data/plan/decoded, data/plan/slots/state]

  plan_goals:
    cmd: PYTHONPATH=src python stages/run.py plan/goals
    deps: [data/code/plan_goals, data/code/params/seed, data/code/params/plan.goals, data/code/params/plan.budget,
      data/plan/task.json, data/plan/decoded/truth]
    outs: [data/plan/goals]

  plan_encoder:
    foreach: ${plan.encoders}
    do:
      cmd: PYTHONPATH=src python stages/run.py encoder plan ${key}
      params: [seed, hardware, "plan.encoders.${key}"]
      deps: [data/code/plan_encoder, "data/code/trainers/plan/encoders/${key}", data/plan/decoded]
      outs: ["data/plan/encoders/${key}"]
      plots: ["reports/plan/curves/encoder/${key}/plots/metrics": {x: step}]

  plan_slots:
    foreach: ${plan.encoders}
    do:
      cmd: PYTHONPATH=src python stages/run.py plan/slots ${key}
      deps: [data/code/plan_slots, data/code/params/hardware, data/plan/task.json,
        "data/code/models/plan/encoders/${key}", data/plan/decoded, "data/plan/encoders/${key}"]
      outs: ["data/plan/slots/${key}", "data/plan/grades/${key}.parquet"]

  plan_arm:
    cmd: PYTHONPATH=src python stages/run.py plan/arm
    params: [mask, plan.encoder, plan.predictor, plan.train, plan.planner, plan.arms]
    deps: [data/code/plan_arm, data/plan/decoded/controls, data/plan/slots, data/plan/grades]
    outs: [data/plan/arms]

  plan_train:
    matrix: {arm: "${plan.arms}", seed: "${plan.seeds}"}
    cmd: PYTHONPATH=src python stages/run.py plan/train ${item.arm} ${item.seed}
    deps: [data/code/plan_train, data/code/params/hardware, "data/code/trainers/plan/arms/${item.arm}",
      data/plan/decoded/controls, "data/plan/arms/${item.arm}.json"]
    outs: ["data/plan/predictors/${item.arm}-${item.seed}"]
    plots: ["reports/plan/curves/train/${item.arm}-${item.seed}/plots/metrics": {x: step}]

  plan_trials:
    matrix: {arm: "${plan.arms}", seed: "${plan.seeds}"}
    cmd: PYTHONPATH=src python stages/run.py plan/trials ${item.arm} ${item.seed}
    deps: [data/code/plan_trials, data/code/params/hardware, data/code/params/plan.decode.size,
      data/code/params/plan.budget, data/code/params/plan.efforts, data/plan/task.json,
      "data/code/models/plan/arms/${item.arm}", data/plan/goals, "data/plan/arms/${item.arm}.json",
      "data/plan/arms/${item.arm}.planner.json", "data/plan/predictors/${item.arm}-${item.seed}"]
    outs: ["data/plan/trials/${item.arm}-${item.seed}"]

  plan_floors:
    foreach: ${plan.seeds}
    do:
      cmd: PYTHONPATH=src python stages/run.py plan/floors ${item}
      deps: [data/code/plan_floors, data/code/params/plan.budget, data/plan/task.json, data/plan/goals,
        data/plan/decoded/controls]
      outs: ["data/plan/trials/random-${item}", "data/plan/trials/no_action-${item}"]

  plan_eval:
    cmd: PYTHONPATH=src python stages/run.py plan/eval
    deps: [data/code/plan_eval, data/code/params/plan.arms, data/code/params/plan.seeds, data/code/origins/plan,
      data/plan/task.json, data/plan/goals, data/plan/grades, data/plan/arms, data/plan/trials]
    outs: [reports/plan/results.parquet, reports/plan/origin.json, reports/plan/claims.json,
      reports/plan/claims_left_out.json]
    metrics: [reports/plan/metrics.json]

  plan_report:
    cmd: PYTHONPATH=src python stages/run.py plan/report
    deps: [data/code/plan_report, data/code/params/preset, data/code/params/plan.arms, data/code/params/plan.seeds,
      data/code/params/plan.report_videos, data/plan/task.json, data/code/models/plan/encoders, data/plan/world,
      data/plan/decoded, data/plan/goals, data/plan/encoders, data/plan/slots, data/plan/grades, data/plan/arms,
      data/plan/trials, data/plan/predictors, reports/plan/results.parquet, reports/plan/claims.json,
      reports/plan/claims_left_out.json]
    outs: [reports/plan/index.html, reports/plan/index.json]

  # ---- cdlam: latent actions and a video world model, then FDCE

  cdlam_params:
    cmd: PYTHONPATH=src python stages/run.py cdlam/params
    deps: [data/code/cdlam_params, data/code/trainers/cdlam, params.yaml]
    outs: [data/cdlam/params_checked.json]

  cdlam_data:
    cmd: PYTHONPATH=src python stages/run.py cdlam/data
    params: [seed, cdlam.sources, cdlam.world]
    deps: [data/code/cdlam_data, data/cdlam/params_checked.json]
    outs: [data/cdlam/world]

  cdlam_decode:
    foreach: ${cdlam.sources}
    do:
      cmd: PYTHONPATH=src python stages/run.py cdlam/decode ${key}
      params: [seed, split, video, "cdlam.sources.${key}", cdlam.read, cdlam.decode]
      deps: [data/code/cdlam_decode, data/cdlam/params_checked.json, data/cdlam/world, "${item}"]
      outs: ["data/cdlam/decoded/${key}"]

  cdlam_gather:
    cmd: PYTHONPATH=src python stages/run.py cdlam/gather
    params: [cdlam.sources, cdlam.frame_size, cdlam.actions]
    deps: [data/code/cdlam_gather, data/cdlam/decoded]
    outs: [data/cdlam/videos]

  cdlam_masks:
    cmd: PYTHONPATH=src python stages/run.py cdlam/masks
    deps: [data/code/cdlam_masks, data/code/params/seed, data/code/params/hardware, data/code/params/cdlam.sources,
      data/code/params/cdlam.masks, data/cdlam/decoded, data/cdlam/videos]
    outs: [data/cdlam/masks, reports/cdlam/masks.png, reports/cdlam/masks.json]

  cdlam_verbs:
    cmd: PYTHONPATH=src python stages/run.py cdlam/verbs
    deps: [data/code/cdlam_verbs, data/code/params/cdlam.verbs, data/cdlam/videos]
    outs: [data/cdlam/verbs]

  cdlam_clips:
    cmd: PYTHONPATH=src python stages/run.py cdlam/clips
    deps: [data/code/cdlam_clips, data/code/params/seed, data/code/params/cdlam.sources, data/code/params/cdlam.eval,
      data/cdlam/decoded, data/cdlam/videos, data/cdlam/masks, data/cdlam/verbs]
    outs: [data/cdlam/clips]

  cdlam_pretrain:
    foreach: ${cdlam.seeds}
    do:
      cmd: PYTHONPATH=src python stages/run.py cdlam/pretrain ${item}
      deps: [data/code/cdlam_pretrain, data/code/params/hardware, data/code/params/cdlam.pretrain.lam,
        data/code/params/cdlam.pretrain.acwm, data/code/trainers/cdlam/pretrain, data/cdlam/videos]
      outs: ["data/cdlam/pretrained/${item}"]
      plots: ["reports/cdlam/curves/pretrain_lam/${item}/plots/metrics": {x: step}, "reports/cdlam/curves/pretrain_acwm/${item}/plots/metrics": {x: step}]

  cdlam_arm:
    cmd: PYTHONPATH=src python stages/run.py cdlam/arm
    params: [cdlam.arms, cdlam.lam, cdlam.acwm, cdlam.bridge, cdlam.adapt, cdlam.curve, cdlam.pretrain]
    deps: [data/code/cdlam_arm, data/code/trainers/cdlam, data/cdlam/params_checked.json]
    outs: [data/cdlam/arms]

  cdlam_lam:
    matrix: {arm: "${cdlam.arms}", seed: "${cdlam.seeds}"}
    cmd: PYTHONPATH=src python stages/run.py cdlam/lam ${item.arm} ${item.seed}
    deps: [data/code/cdlam_lam, "data/code/trainers/cdlam/lams/${item.arm}", data/code/params/hardware,
      data/cdlam/decoded, data/cdlam/videos, "data/cdlam/arms/${item.arm}/own_lam.json",
      data/cdlam/masks, data/cdlam/verbs, "data/cdlam/pretrained/${item.seed}/lam",
      "data/cdlam/arms/${item.arm}/lam.json"]
    outs: ["data/cdlam/lams/${item.arm}-${item.seed}", "data/cdlam/latents/${item.arm}-${item.seed}"]
    plots: ["reports/cdlam/curves/lam/${item.arm}-${item.seed}/plots/metrics": {x: step}]

  cdlam_acwm:
    matrix: {arm: "${cdlam.arms}", seed: "${cdlam.seeds}"}
    cmd: PYTHONPATH=src python stages/run.py cdlam/acwm ${item.arm} ${item.seed}
    deps: [data/code/cdlam_acwm, data/code/models/cdlam/pretrain/lam, "data/code/models/cdlam/lams/${item.arm}",
      "data/code/trainers/cdlam/acwms/${item.arm}", "data/cdlam/arms/${item.arm}/own_lam.json",
      "data/cdlam/lams/${item.arm}-${item.seed}", data/code/params/hardware, data/cdlam/videos,
      "data/cdlam/latents/${item.arm}-${item.seed}", "data/cdlam/pretrained/${item.seed}",
      "data/cdlam/arms/${item.arm}/pretrain_acwm.json", "data/cdlam/arms/${item.arm}/acwm.json"]
    outs: ["data/cdlam/acwms/${item.arm}-${item.seed}"]
    plots: ["reports/cdlam/curves/acwm/${item.arm}-${item.seed}/plots/metrics": {x: step}]

  cdlam_adapt:
    matrix: {arm: "${cdlam.arms}", seed: "${cdlam.seeds}"}
    cmd: PYTHONPATH=src python stages/run.py cdlam/adapt ${item.arm} ${item.seed}
    deps: [data/code/cdlam_adapt, "data/code/models/cdlam/acwms/${item.arm}", data/code/params/hardware,
      data/cdlam/videos, "data/cdlam/arms/${item.arm}/robot_episodes.json",
      "data/cdlam/latents/${item.arm}-${item.seed}", "data/cdlam/pretrained/${item.seed}/latents",
      "data/cdlam/acwms/${item.arm}-${item.seed}", "data/cdlam/arms/${item.arm}/bridge.json",
      "data/cdlam/arms/${item.arm}/adapt.json", "data/cdlam/arms/${item.arm}/curve.json"]
    outs: ["data/cdlam/bridges/${item.arm}-${item.seed}", "data/cdlam/adapted/${item.arm}-${item.seed}"]
    plots: ["reports/cdlam/curves/bridge/${item.arm}-${item.seed}/plots/metrics": {x: step},
      "reports/cdlam/curves/adapt/${item.arm}-${item.seed}/plots/metrics": {x: step}]

  cdlam_score:
    matrix: {arm: "${cdlam.arms}", seed: "${cdlam.seeds}"}
    cmd: PYTHONPATH=src python stages/run.py cdlam/score ${item.arm} ${item.seed}
    deps: [data/code/cdlam_score, data/code/params/seed, data/code/params/hardware, data/code/params/cdlam.sources,
      data/code/params/cdlam.world, data/code/params/cdlam.audit, data/code/params/cdlam.eval.frames,
      data/code/params/cdlam.eval.lpips, data/code/params/cdlam.eval.policy_scenes,
      "data/code/models/cdlam/arms/${item.arm}", "data/code/models/cdlam/lams/${item.arm}",
      "data/code/models/cdlam/acwms/${item.arm}", data/cdlam/decoded, data/cdlam/videos, data/cdlam/masks, data/cdlam/verbs,
      data/cdlam/clips, "data/cdlam/arms/${item.arm}", "data/cdlam/lams/${item.arm}-${item.seed}",
      "data/cdlam/latents/${item.arm}-${item.seed}", "data/cdlam/acwms/${item.arm}-${item.seed}",
      "data/cdlam/bridges/${item.arm}-${item.seed}", "data/cdlam/adapted/${item.arm}-${item.seed}"]
    outs: ["data/cdlam/audits/${item.arm}-${item.seed}", "data/cdlam/rollouts/${item.arm}-${item.seed}",
      "data/cdlam/scores/${item.arm}-${item.seed}", "data/cdlam/policies/${item.arm}-${item.seed}"]

  cdlam_cloning:
    foreach: ${cdlam.seeds}
    do:
      cmd: PYTHONPATH=src python stages/run.py cdlam/cloning ${item}
      deps: [data/code/cdlam_cloning, data/code/params/seed, data/code/params/hardware, data/code/params/cdlam.sources,
        data/code/params/cdlam.world, data/code/params/cdlam.arms, data/code/params/cdlam.cloning, data/cdlam/videos,
        data/cdlam/latents]
      outs: ["data/cdlam/cloned/${item}"]

  cdlam_eval:
    cmd: PYTHONPATH=src python stages/run.py cdlam/eval
    deps: [data/code/cdlam_eval, data/code/params/cdlam.arms, data/code/params/cdlam.seeds,
      data/code/params/cdlam.audit, data/code/params/cdlam.sources, data/code/params/cdlam.world,
      data/code/params/cdlam.cloning, data/code/params/cdlam.pretrain, data/code/origins/cdlam, data/cdlam/clips,
      data/cdlam/audits, data/cdlam/bridges, data/cdlam/scores, data/cdlam/lams, data/cdlam/adapted,
      data/cdlam/policies, data/cdlam/cloned, data/cdlam/decoded, data/cdlam/videos, data/cdlam/verbs, data/cdlam/arms]
    outs: [reports/cdlam/results.parquet, reports/cdlam/origin.json, reports/cdlam/claims.json,
      reports/cdlam/claims_left_out.json]
    metrics: [reports/cdlam/metrics.json]

  cdlam_report:
    cmd: PYTHONPATH=src python stages/run.py cdlam/report
    deps: [data/code/cdlam_report, data/code/params/preset, data/code/params/cdlam.arms, data/code/params/cdlam.seeds,
      data/code/params/cdlam.audit.shift_pixels, data/code/params/cdlam.report_videos,
      data/code/params/cdlam.lam, data/code/params/cdlam.pretrain, data/cdlam/videos,
      data/cdlam/masks, data/cdlam/verbs, data/cdlam/clips, data/cdlam/rollouts, data/cdlam/scores, data/cdlam/policies,
      data/cdlam/pretrained, data/cdlam/lams, data/cdlam/acwms, data/cdlam/adapted, reports/cdlam/results.parquet,
      reports/cdlam/claims.json, reports/cdlam/claims_left_out.json]
    outs: [reports/cdlam/index.html, reports/cdlam/index.json]

  # ---- prm: latent dynamics on Atari

  prm_params:
    cmd: PYTHONPATH=src python stages/run.py prm/params
    deps: [data/code/prm_params, data/code/trainers/prm, params.yaml]
    outs: [data/prm/params_checked.json]

  prm_data:
    cmd: PYTHONPATH=src python stages/run.py prm/data
    params: [seed, split, video, prm.games, prm.play]
    deps: [data/code/prm_data, data/code/params/prm.source, data/prm/params_checked.json]
    outs: [data/prm/play, data/prm/truth]

  prm_targets:
    cmd: PYTHONPATH=src python stages/run.py prm/targets
    deps: [data/code/prm_targets, data/code/params/seed, data/code/params/prm.play, data/code/params/prm.steering,
      data/prm/play, data/prm/truth]
    outs: [data/prm/goals]

  prm_arm:
    cmd: PYTHONPATH=src python stages/run.py prm/arm
    params: [prm.arms, prm.model, prm.rssm, prm.train]
    deps: [data/code/prm_arm, data/code/trainers/prm, data/prm/params_checked.json]
    outs: [data/prm/arms]

  prm_train:
    matrix: {arm: "${prm.arms}", seed: "${prm.seeds}"}
    cmd: PYTHONPATH=src python stages/run.py prm/train ${item.arm} ${item.seed}
    deps: [data/code/prm_train, data/code/params/hardware, "data/code/trainers/prm/arms/${item.arm}", data/prm/play,
      "data/prm/arms/${item.arm}.json"]
    outs: ["data/prm/models/${item.arm}-${item.seed}"]
    plots: ["reports/prm/curves/train/${item.arm}-${item.seed}/plots/metrics": {x: step}]

  prm_decoder:
    matrix: {arm: "${prm.arms}", seed: "${prm.seeds}"}
    cmd: PYTHONPATH=src python stages/run.py prm/decoder ${item.arm} ${item.seed}
    params: [hardware, prm.decoder]
    deps: [data/code/prm_decoder, "data/code/models/prm/arms/${item.arm}", data/prm/play,
      "data/prm/models/${item.arm}-${item.seed}"]
    outs: ["data/prm/decoders/${item.arm}-${item.seed}"]
    plots: ["reports/prm/curves/decoder/${item.arm}-${item.seed}/plots/metrics": {x: step}]

  prm_rollout:
    matrix: {arm: "${prm.arms}", seed: "${prm.seeds}"}
    cmd: PYTHONPATH=src python stages/run.py prm/rollout ${item.arm} ${item.seed}
    deps: [data/code/prm_rollout, data/code/params/hardware, data/code/params/prm.eval, data/code/params/prm.play,
      data/code/params/prm.steering, "data/code/trainers/prm/arms/${item.arm}",
      data/prm/play, data/prm/truth, data/prm/goals, "data/prm/models/${item.arm}-${item.seed}",
      "data/prm/decoders/${item.arm}-${item.seed}", "data/prm/arms/${item.arm}.json",
      "data/prm/arms/${item.arm}.adapt.json"]
    outs: ["data/prm/rollouts/${item.arm}-${item.seed}", "data/prm/adapted/${item.arm}-${item.seed}"]

  prm_eval:
    cmd: PYTHONPATH=src python stages/run.py prm/eval
    deps: [data/code/prm_eval, data/code/params/prm.arms, data/code/params/prm.seeds, data/code/params/prm.eval,
      data/code/origins/prm, data/prm/play, data/prm/goals, data/prm/models, data/prm/rollouts, data/prm/adapted]
    outs: [reports/prm/results.parquet, reports/prm/origin.json, reports/prm/claims.json,
      reports/prm/claims_left_out.json, reports/prm/horizon.csv]
    metrics: [reports/prm/metrics.json]

  prm_report:
    cmd: PYTHONPATH=src python stages/run.py prm/report
    deps: [data/code/prm_report, data/code/params/preset, data/code/params/prm.arms, data/code/params/prm.seeds,
      data/code/models/prm, data/prm/rollouts, data/prm/adapted, data/prm/models,
      reports/prm/claims.json, reports/prm/claims_left_out.json]
    outs: [reports/prm/index.html, reports/prm/index.json]

  # ---- Pages that span arms and recipes

  study:
    foreach: ${studies}
    do:
      cmd: PYTHONPATH=src python stages/run.py study ${key} ${item}
      params: [preset]
      deps: [data/code/study, "reports/${item}/index.html", "reports/${item}/index.json",
        "reports/${item}/metrics.json", "reports/${item}/claims.json", "reports/${item}/results.parquet"]
      outs: ["reports/studies/${key}"]

  report:
    cmd: PYTHONPATH=src python stages/run.py report
    deps: [data/code/report, data/code/params/preset, data/code/params/studies,
      reports/prm/index.json, reports/prm/claims.json, reports/prm/claims_left_out.json,
      reports/reason/index.json, reports/reason/claims.json, reports/reason/claims_left_out.json,
      reports/plan/index.json, reports/plan/claims.json, reports/plan/claims_left_out.json,
      reports/cdlam/index.json, reports/cdlam/claims.json, reports/cdlam/claims_left_out.json,
    ]
    outs: [reports/index.html, reports/index.json]

plots:
  - reports/reason/horizon.csv: {x: horizon, y: [error, copy_error], y_label: slot MSE, title: Slot error against horizon, template: linear}
  - reports/prm/horizon.csv: {x: step, y: [model, copy, shuffled], y_label: MSE, title: Latent MSE on known games, template: linear}
