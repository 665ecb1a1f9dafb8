# What each place in params.yaml accepts as a `system`. The first is the default, and `own` wraps a
# user's `module:Name`. Every other value is a `module:Name` within worldloom.
#   settings  the class of its block of params
#   make      builds an arm's model, or fits an encoder
#   models    the classes that its checkpoints can hold
#   check     tries a user's class against its protocol
#   workload  describes its training and its passes over the data, for `worldloom check`
#   traits    `poses`: its slots start with a position and a direction; `decoder`: it renders them

reason.arms:
  cjepa:
    settings: cjepa.arms:CjepaArm
    make: cjepa.relational:new_cjepa
    models: [cjepa.predictor:Predictor, cjepa.relational:RelationalPredictor]
  slotformer: &autoregressive
    settings: cjepa.arms:AutoregressiveArm
    make: cjepa.autoregressive:new_autoregressive
    models: [cjepa.autoregressive:Autoregressive]
  ocvp_seq: *autoregressive
  own:
    settings: cjepa.arms:OwnSlotArm
    make: cjepa.own_predictor:new_predictor
    models: [cjepa.own_predictor:OwnPredictor]
    check: cjepa.own_predictor:check_predictor

reason.encoders:  # a block with no `system` is of the one whose name is among its keys
  videosaur: &videosaur
    settings: slots.videosaur.config:VideoSaurSettings
    make: slots.refined.training:fit_videosaur
    models: [slots.videosaur.encoder:SlotEncoder, slots.refined.encoder:RefinedSlots, slots.refined.pose_encoder:PoseSlots]
    workload: slots.workload:videosaur_work
  savi: &savi
    settings: slots.savi.config:SaviSettings
    make: slots.savi.training:fit_savi
    models: [slots.savi.encoder:Savi]
    workload: slots.workload:savi_work
    traits: [decoder]
  sam2: &sam2
    settings: slots.sam2_objects.config:Sam2Settings
    make: slots.sam2_objects.encoder:fit_sam2_objects
    models: [slots.sam2_objects.encoder:Sam2Objects]
    workload: slots.workload:sam2_work
  annotations:
    settings: slots.annotated_config:AnnotatedSettings
    make: slots.annotated_slots:new_annotated_slots
    models: [slots.annotated_slots:AnnotatedSlots]
  own: &own_encoder
    settings: slots.own_encoder:OwnEncoderSettings
    make: slots.own_encoder:fit_encoder
    models: [slots.own_encoder:OwnEncoder]

plan.arms:
  cjepa:
    settings: cjepa.arms:CjepaActionArm
    make: cjepa.action_predictor:new_action_predictor
    models: [cjepa.action_predictor:ActionPredictor]
  dino_wm:
    settings: cjepa.arms:DinoWmArm
    make: cjepa.dino_wm:new_dino_wm
    models: [cjepa.dino_wm:DinoWm]
  simulator:
    settings: cjepa.arms:SimulatorArm
  own:
    settings: cjepa.arms:OwnActionArm
    make: cjepa.own_action_predictor:new_action_predictor
    models: [cjepa.own_action_predictor:OwnActionPredictor]
    check: cjepa.own_action_predictor:check_action_predictor

plan.encoders:
  videosaur: *videosaur
  savi: *savi
  sam2: *sam2
  colours:
    settings: slots.colour_config:ColourSettings
    make: slots.colour_slots:fit_colour_slots
    models: [slots.colour_slots:ColourSlots]
    traits: [poses]
  patches:
    settings: slots.patch_config:PatchSettings
    make: slots.patch_tokens:fit_patch_tokens
    models: [slots.patch_tokens:PatchTokens]
    workload: slots.workload:patches_work
  own: *own_encoder

cdlam.arms:
  cdlam:
    settings: cdlam.arms:Arm
  own:
    settings: cdlam.arms:OwnArm
    make: cdlam.own_model:OwnVideoModel
    check: cdlam.own_model:check_video_model

prm.arms:
  prm:
    settings: prm.config:Arm
    make: prm.training:train_prm
    models: [prm.model:Prm]
    workload: prm.workload:prm_work
  rssm:
    settings: prm.config:Arm
    make: prm.training:train_rssm
    models: [prm.rssm:RssmPerGame]
    workload: prm.workload:rssm_work
