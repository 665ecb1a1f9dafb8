# What each place in params.yaml accepts as a `system`. The first is the default, and `own` wraps a
# user's `module:Name`. Every other value is a `module:Name` within worldloom.
#   settings  the class of its block of params
#   make      builds an arm's model, or fits an encoder
#   models    the classes that its checkpoints can hold
#   check     tries a user's class against its protocol, or settings against those that they rest on
#   traits    `poses`: its slots start with a position and a direction; `decoder`: it renders them;
#             `ours`: it is not the paper's, so no claim on it is of kind `paper`

reason.arms:
  cjepa:
    settings: cjepa.config:CjepaArm
    make: cjepa.model:new_cjepa
    models: [cjepa.model:Cjepa]
  relational:
    settings: extensions.relational.config:RelationalArm
    make: extensions.relational.model:new_relational
    models: [extensions.relational.model:RelationalPredictor]
    traits: [ours]
  slotformer: &autoregressive
    settings: predictors.config:AutoregressiveArm
    make: baselines.slotformer:new_autoregressive
    models: [baselines.slotformer:Autoregressive]
  ocvp_seq: *autoregressive
  own:
    settings: predictors.config:OwnSlotArm
    make: recipes.own_predictors:new_predictor
    models: [recipes.own_predictors:OwnPredictor]
    check: recipes.own_predictors:check_predictor

reason.encoders:  # a block with no `system` is of the one whose name is among its keys
  videosaur: &videosaur
    settings: encoders.config:VideoSaurSettings
    make: encoders.training:fit_videosaur
    models: [encoders.videosaur:SlotEncoder]
  motion: &motion
    settings: extensions.motion.config:MotionSettings
    make: extensions.motion.training:fit_motion
    models: [extensions.motion.encoder:RefinedSlots, extensions.motion.encoder:PoseSlots]
    traits: [ours]
  savi: &savi
    settings: encoders.config:SaviSettings
    make: encoders.training:fit_savi
    models: [encoders.savi:Savi]
    traits: [decoder]
  sam2: &sam2
    settings: encoders.sam2.config:Sam2Settings
    make: encoders.sam2.encoder:fit_sam2_objects
    models: [encoders.sam2.encoder:Sam2Objects]
    traits: [ours]
  annotations:
    settings: encoders.config:AnnotatedSettings
    make: encoders.annotated:new_annotated_slots
    models: [encoders.annotated:AnnotatedSlots]
    traits: [ours]
  own: &own_encoder
    settings: encoders.own:OwnEncoderSettings
    make: encoders.own:fit_encoder
    models: [encoders.own:OwnEncoder]

plan.arms:
  cjepa:
    settings: cjepa.config:ActionCjepaArm
    make: cjepa.action_model:new_action_cjepa
    models: [cjepa.action_model:ActionCjepa]
  dino_wm:
    settings: predictors.config:DinoWmArm
    make: baselines.dino_wm:new_dino_wm
    models: [baselines.dino_wm:DinoWm]
  simulator:
    settings: predictors.config:SimulatorArm
  own:
    settings: predictors.config:OwnActionArm
    make: recipes.own_predictors:new_action_predictor
    models: [recipes.own_predictors:OwnActionPredictor]
    check: recipes.own_predictors:check_action_predictor

plan.encoders:
  videosaur: *videosaur
  motion: *motion
  savi: *savi
  sam2: *sam2
  colours:
    settings: encoders.config:ColourSettings
    make: encoders.colours:fit_colour_slots
    models: [encoders.colours:ColourSlots]
    traits: [poses, ours]
  patches:
    settings: encoders.config:PatchSettings
    make: encoders.patches:fit_patch_tokens
    models: [encoders.patches:PatchTokens]
  own: *own_encoder

cdlam.arms:
  cdlam:
    settings: recipes.cdlam.arms:Arm
  own:
    settings: recipes.cdlam.arms:OwnArm
    make: recipes.cdlam.own_model:OwnVideoModel
    check: recipes.cdlam.own_model:check_video_model

# An arm's `lam.system` is one of these, which no stage trains, or one of `cdlam.pretrain.lam`.
cdlam.arms.*.lam:
  flow:
    settings: extensions.fixed_lams.config:FlowConfig
    make: extensions.fixed_lams.controls:Flow
    traits: [ours]
  features:
    settings: extensions.fixed_lams.config:FeaturesConfig
    make: extensions.fixed_lams.controls:Features
    traits: [ours]
  checkpoint:
    settings: extensions.fixed_lams.config:CheckpointConfig
    make: extensions.fixed_lams.elsewhere:StoredLam
    check: extensions.fixed_lams.elsewhere:check_checkpoint
  table:
    settings: extensions.fixed_lams.config:TableConfig
    make: extensions.fixed_lams.table:Table
    check: extensions.fixed_lams.table:check_table
    traits: [ours]
  own:
    settings: extensions.fixed_lams.config:OwnLamConfig
    make: extensions.fixed_lams.elsewhere:OwnLam
    check: extensions.fixed_lams.elsewhere:check_own_lam

# These two places are each one block, which must name its system. An arm may name another.
cdlam.pretrain.lam:
  cdlam:
    settings: cdlam.config:LamPretraining
    make: cdlam.lam:PretrainingObjective
    models: [cdlam.lam:Lam]
  layered:
    settings: extensions.layered.config:LayeredLamPretraining
    make: extensions.layered.lam:LayeredPretrainingObjective
    models: [extensions.layered.lam:LayeredLam]
    traits: [ours]

cdlam.pretrain.acwm:
  cdlam:
    settings: cdlam.config:AcwmPretraining
    make: cdlam.acwm:new_acwm
    models: [cdlam.acwm:Acwm]
  layered:
    settings: extensions.layered.config:LayeredAcwmPretraining
    make: extensions.layered.acwm:new_acwm
    models: [extensions.layered.acwm:LayeredAcwm]
    check: extensions.layered.config:check_acwm
    traits: [ours]
  warping:  # It is ours, but stands in for a world model that is out of reach, under the paper's LAM.
    settings: extensions.warping.config:WarpingAcwmPretraining
    make: extensions.warping.acwm:new_acwm
    models: [extensions.warping.acwm:WarpingAcwm]

prm.arms:
  prm:
    settings: prm.config:Arm
    make: prm.training:train_prm
    models: [prm.model:Prm]
  prm_stable:
    settings: extensions.stable_prm.config:StableArm
    make: extensions.stable_prm.training:train_stable_prm
    models: [extensions.stable_prm.model:StablePrm]
    traits: [ours]
  rssm:
    settings: baselines.rssm.config:RssmArm
    make: baselines.rssm.training:train_rssm
    models: [baselines.rssm.model:RssmPerGame]
  own:
    settings: prm.config:OwnArm
    make: recipes.prm.train_own:train_own
    models: [recipes.prm.own_model:OwnGameModel]
    check: recipes.prm.own_model:check_own
