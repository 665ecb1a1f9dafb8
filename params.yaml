# Every number of the pipeline. Change one with `dvc exp run -S key=value`, or many with
# `worldloom preset NAME`. docs/params.md has the optional keys.
preset: small  # a label for the reports
studies: {}  # by name, the recipe of each study; its page and results go to reports/studies/NAME
seed: 0  # fixes the data, the splits and the encoders

split:  # shares of the videos, where the source has no splits of its own
  validation: 0.1
  test: 0.2

video:
  decoder: pyav  # or decord

hardware:
  device: auto  # cuda, mps or cpu
  precision: auto  # bf16, fp16 or fp32; auto takes 16 bits where the hardware has them
  cache_mb: null  # training data up to this size is held in memory; null takes half of what is free
  workers: null  # threads that load batches ahead; null chooses

processes: 1  # that share each training and extraction stage; see docs/performance.md

mask:  # the history that C-JEPA masks in training
  num_slots: 1  # objects masked; the token and tube strategies mask as many tokens
  strategy: object  # object, token or tube
  count: fixed  # or up_to: sampled from 0 to num_slots for each sample
  tubes: 4  # rectangles in a tube mask
  redraw: true  # false keeps one mask for all of training, as C-JEPA's release does
  history_weight: 1  # of the loss on the masked history, beside that on the future

reason:
  source: built-in  # or the absolute path of CLEVRER, or of any folder of videos
  seeds: [0, 1, 2]  # training seeds; the masking claim needs 3
  # An arm's system is cjepa, as published, unless it says relational, slotformer, ocvp_seq, or a
  # class of yours (docs/plugins.md).
  arms:  # each may override encoder, mask, predictor and train, and set options, image_loss and data_share
    cjepa: {}
    oc_jepa:
      mask: {num_slots: 0}
    state:  # the encoders' ceiling: slots made from the annotations
      encoder: state
      mask: {num_slots: 0}
    independent:  # a planted defect: objects cannot see one another
      predictor: {attention: own}
      mask: {num_slots: 0}
    relational:  # our best model (docs/reason.md)
      system: relational
      mask: {num_slots: 0}
      predictor:
        transformer: {layers: 1, width: 32, heads: 2, mlp_dim: 64}
      train: {steps: 600, weight_decay: 0}

  world:  # the built-in source
    videos: {train: 560, validation: 50, test: 400}
    size: 112  # pixels a side
    fps: 6.25
    frames: 32
    unseen_frames: 8  # simulated after the video ends, for predictive questions
    min_objects: 4
    max_objects: 5
    resting: [1, 2]  # the fewest and the most objects that start at rest
    descriptive_questions: 36  # a video
    choice_questions: 4  # at most, a video, of each of the other three types
    textured_floor: false  # true gives each scene a texture of its own
    repeated_colours: false  # true gives pairs of objects one colour

  decode:
    size: [112, 112]  # height, width; the whole frame is squeezed to it
    max_fps: 6.25  # keep every k-th frame of faster videos; null keeps all
    min_frames: 16  # a shorter video is an error
    skip_bad: false  # true lists unusable videos in the report and goes on

  published_slots: {}  # slot stores by name, to use as encoders; see docs/paper.md
  encoder: motion  # the one used by the controls, and by arms that name none
  encoders:
    motion:  # ours: masks learned from motion, with VideoSAUR's slots as their appearance
      system: motion  # or videosaur, the published network, which takes no geometry
      features:
        backbone:
          model: facebook/dinov2-small  # a Hugging Face name, or a folder
          image_size: 112  # a multiple of 14
          blocks: 1  # of 12
        coherent_axes: 24  # project on the axes that neighbouring patches share; null keeps all
        affinity: features  # what the similarity loss compares; the paper uses keys
        videos: 240  # training clips, one a video; fewer videos give several each
        frames: 10  # a cached clip
        frameskip: 1
        flip: true  # mirror half the clips
      model:
        num_slots: 7
        slot_dim: 64
        clip_frames: 3  # a training sample
        first_iterations: 3  # of slot attention, on the first frame
        iterations: 1  # on later frames
        mixer_blocks: 0  # cross-attention blocks in the decoder
        decoder_widths: [64, 64]
        similarity_weight: 0.1
        temperature: 0.15
        clustering_start: true  # add a position code, and start the weights near k-means
        drop_duplicates: {similarity: 0.7, distance: 0.2}  # empty slots that share an object; or null
        relink_cosine: 0.6  # match slots to earlier frames' when extracting; or null
      train: {steps: 400, batch_size: 16, lr: 3.0e-3}
      geometry:  # each slot says where its object is; needs a fixed camera
        image_size: 112  # at which the mask network works
        crop: 56  # a training picture
        width: 32
        videos: 300  # clips whose moving objects teach it
        frames: 32  # a clip
        frameskip: 1
        appearance_axes: 16  # kept beside the geometry
        train: {steps: 2000, batch_size: 16, lr: 6.0e-3, optimizer: muon}
    state:
      features: null
      annotations: {num_slots: 7}

  predictor:
    history: 4  # frames seen
    future: 4  # frames predicted by one call
    frameskip: 1
    normalise: true  # standardise the slots
    residual: true  # predict the change from the slot's last visible value
    geometry_code:  # ours, for slots that say where their object is; null takes them as they are
      centre_weight: 500  # in the loss, where a column of the outline weighs 1
      presence_weight: 10
      velocity: true  # a slot also says how its centre moved
      appearance: false  # true reads and predicts it; false copies it
      mirror: all  # reflections of the training scenes; horizontal for a tilted camera, or none
      by_acceleration: 0.3  # the share of a batch that is sampled where objects change course
    transformer: {layers: 3, width: 64, heads: 4, mlp_dim: 128}
  train: {steps: 3000, batch_size: 48, lr: 1.0e-2, optimizer: muon, weight_decay: 0.03}

  rollout:
    frames: 8  # predicted after each video's end
    starts: 6  # points in each test video from which the error is measured

  vqa:
    programs:  # answer by probes and each question's program; null answers with ALOE
      horizon: 10  # frames imagined after a video's end
      moving_speed: 0.01  # in the annotations' units a second
      diverting_chance: 0.1  # of a collision, above which a removal takes an object off its observed track
      imagined_chance: 0.03  # above which an imagined collision counts; an observed one needs 0.5
      videos: 2000  # at most, whose annotations the probes learn from
      probes:
        width: 64
        train: {steps: 1200, batch_size: 256, lr: 6.0e-3, optimizer: muon}
      parser:  # for questions that come without a program
        transformer: {layers: 2, width: 32, heads: 4, mlp_dim: 64}
        train: {steps: 500, batch_size: 32, lr: 5.0e-3, validations: 2, validation_batches: 4}
    model:  # ALOE, as are the two keys after it
      frames: 32  # read from each video
      stride: 1
      tracks: {frames: 32, mirror: all}  # a token holds this much of an object's track; null gives one a frame
      word_gating: true  # mark the slots that the words name
      word_dim: 32
      head_dim: 64
      normalise: true  # standardise the slots
      factored_positions: true  # a code for each frame plus one for each slot, not one for each pair
      transformer: {layers: 3, width: 64, heads: 4, mlp_dim: 128}
    shuffle_slots: true  # reorder the slots of each training sample
    least_type_share: 0.1  # repeat a rare type of question until it is this share of the batches
    train: {steps: 2500, batch_size: 128, lr: 2.0e-3, optimizer: muon, validation_batches: 24}

  report_videos: 6

plan:
  task: pusht  # or a Gymnasium id, or module:Name; see docs/tasks.md
  options: {}  # its keyword arguments, such as {cluttered: true}
  success: null  # for a Gymnasium id, such as {tolerance: 0.1, values: [0, 1]} of its observation
  source: built-in  # or the absolute path of recorded play, such as a published Push-T set
  seeds: [0]
  arms:  # each may override encoder, mask, predictor, train and planner, and set system
    cjepa: {}
    oc_jepa:
      mask: {num_slots: 0}
    colours:
      encoder: colours
    state:  # the encoders' ceiling: slots made from the simulator's state
      encoder: state
      mask: {num_slots: 0}
      predictor: {scale_floor: 0}

  world:  # the built-in source
    episodes: 600
    frames: 60
    steps_per_frame: 5  # of the simulator; only these frames are rendered
    size: 96  # pixels a side
    moving_clips: 20  # of Push-T, in which the drawn goal moves too, for the encoder
  decode:
    size: [96, 96]  # height, width; the planner's frames have this size too
    min_frames: 16
    skip_bad: false

  encoder: motion  # for arms that name none
  encoders:  # each has a colours block or a patches block, or is as in reason.encoders
    motion:
      system: motion
      features:
        backbone: {model: facebook/dinov2-small, image_size: 70, blocks: 1}
        coherent_axes: 24
        affinity: features
        videos: 120
        frames: 6
        frameskip: 1
        flip: true
      model:
        num_slots: 4
        slot_dim: 64
        clip_frames: 3
        first_iterations: 3
        iterations: 1
        mixer_blocks: 0
        decoder_widths: [64, 64]
        similarity_weight: 0.1
        temperature: 0.15
        clustering_start: true
        drop_duplicates: null
        relink_cosine: null
      train: {steps: 200, batch_size: 16, lr: 3.0e-3}
      poses:  # as geometry in reason, but from single frames: one slot for each kind of object that moves
        image_size: 96
        crop: 48
        width: 32
        videos: 300
        frames: 256
        frameskip: 1
        appearance_axes: 2
        axis_scale: 5  # lengthens a slot's axis, which sets what a turn costs beside a shift
        train: {steps: 1000, batch_size: 16, lr: 6.0e-3, optimizer: muon}
    colours:  # needs each object to have a flat colour of its own
      colours:
        num_slots: 4
        axis_scale: 5
        scenery_share: 0.4  # a colour that keeps this much to the same pixels gets a fixed slot

  predictor:
    history: 2  # frames seen
    frameskip: 5  # steps of the simulator from one to the next
    conditioning: slots  # the released network; tokens is ours, and concatenated the paper's ablation
    egocentric: true  # in Push-T, see poses from the pusher, facing the way that it will move
    single_frame_share: 0.15  # of training windows that see one frame, as a first plan does
    normalise: true
    scale_floor: 0.3  # of the widest slot value's spread, so that normalising does not inflate noise
    residual: true
    transformer: {layers: 2, width: 64, heads: 4, mlp_dim: 128, attention_norm: false}
  train: {steps: 2400, batch_size: 128, lr: 8.0e-3, optimizer: muon}

  planner:
    horizon: 5  # action blocks in a plan
    execute: 1  # blocks taken before planning again
    shrink_horizon: true  # keep the time of arrival, until the plan is used up
    hold_actions: true  # one action for a whole block
    path_weight: 0  # of the cost on the way, beside that at the end
    proprio_weight: 0  # of the pusher's own state, which a slot already holds
    solver: gauss_newton  # CEM that also tries Gauss-Newton steps; or plain cem, or mppi
    cem:
      samples: 24
      elites: 4
      rounds: 8  # at most
      min_gain: 0.15  # stop when a round lowers the elites' cost by a smaller share; null never stops
      std: 18  # like the next two, in Push-T's pixels; in another task, ±limit spans the actions
      min_std: 1
      limit: 45
  goals:
    count: 120
    steps_ahead: 25
  budget: 50  # steps to reach a goal
  efforts: [0.04, 0.2]  # other shares of the search to try, for the curve of success against cost
  report_videos: 6

cdlam:
  sources:  # a name for each data set or folder of videos; give your own by absolute path
    human: built-in
    robot: built-in
  read: {}  # by source, such as {robot: {camera: wrist, action_key: action}}
  actions:
    source: null  # the source for Stage 3; null takes the one that has actions
    kind: absolute  # targets, whose changes are the commands; or relative
    columns: {}  # kinds that differ from those that `worldloom inspect` finds, such as {angle: [3, 4, 5], state: [6]}
    check: true  # refuse values that contradict their kind
    delay: 0  # steps from a command to its motion; auto measures it on the training videos
    wrist_cameras: null  # a list of the sources that are; null tells from their videos
  seeds: [0]
  arms:  # each may override lam, acwm, bridge, adapt, curve, and pretrain.acwm as pretrain_acwm
    cdlam: {}
    baseline:  # the same data and steps, on pretraining's objective
      lam:
        objective: {reconstruction: plain, contrast_weight: 0, free_bits: 0, zero_weight: 0}
    planted:  # a known defect, which the measures must detect: the scene's colour is mixed into z
      lam: {planted_bias: 2}
    ceiling:  # the world model is given the robot's true commands, and no latents
      true_commands: true
      adapt: {steps: 500, lr: 2.0e-3}
    layered:  # our LAM and world model, which suit rigid parts and can carry things
      lam: {system: layered}
      pretrain_acwm: {system: layered}
    flow:  # two untrained controls in place of a LAM: optical flow,
      lam: {system: flow}
    features:  # and the change in DINOv2's features
      lam: {system: features}

  world:  # the built-in sources
    videos: {human: 160, robot: 200}
    size: 128  # pixels a side
    fps: 10
    frames: 49
    missing_captions: 0.25  # share of the skills
    nuisance: {shake: 1, lighting: 1, distractor: 1, texture: 1}  # 0 turns one off
    bodies:  # where each differs from that; follow is the share of the hand's motion that the camera makes
      human: {follow: 0.3}
      robot: {shake: 0}

  decode:
    size: [128, 128]  # height, width; what SAM 2 sees
    fit: squeeze  # or crop, which keeps the centre, as an imported LAM needs
    keep_shape: false  # true takes the shape from the videos, and from each size only its area
    max_fps: 10  # keep every k-th frame of faster videos; null keeps all
    min_frames: 13
    skip_bad: false
  frame_size: [64, 64]  # what the models see, and the pixels that FDCE is in

  masks:
    sam:
      model: facebook/sam2.1-hiera-tiny  # a Hugging Face name, or a folder
      image_size: 256  # up to 1024
    dino: facebook/dinov2-small  # tells which pixels belong to the object that moves
    keyframe_every: 9  # frames; optical flow carries the mask between keyframes
    budget: 240  # keyframes of training video, or null; Stage 1 trains on what they cover
    frames_per_video: 27  # masked from the start of a video; null masks all
    prompts: {}  # such as {"robot/*": {box: [40, 60, 120, 200]}}; otherwise motion is the prompt
  verbs:
    model: sentence-transformers/all-MiniLM-L6-v2
    min_similarity: 0.7  # of a new verb to a known one, for it to take that one's primitive

  pretrain:  # stands in for DreamDojo; an arm starts from it unless it names other systems
    lam:
      system: cdlam  # the paper's network; or layered, which is ours
      model: {latent_dim: 32, patch: 8, width: 48, heads: 3, mlp_dim: 256, encoder_layers: 2, decoder_layers: 2}
      kl_weight: 1.0e-6
      transposed: 0.5  # the share of pairs with x and y swapped; without them, it misses motion along a limb
      train: {steps: 1400, batch_size: 48, lr: 1.0e-2, optimizer: muon}
    acwm:
      system: warping  # ours, for any LAM; or layered; or cdlam, the paper's, which needs a GPU
      model:
        frames: 12  # generated by one call
        motions: 4  # affine ones, of which each pixel's flow is a blend
        flow_cell: 1  # pixels a side, within which that blend is smooth
        channels: 16
        transformer: {layers: 1, width: 64, heads: 4, mlp_dim: 128}
        drawn_frames: 2  # of each training window
        robust_scale: 0.03  # the pixel error past which the loss is linear
        flow_weight: 0.5  # of the distance from the video's own optical flow
        repaint_cost: 0.5  # of the residual outside holes; without it, what is in doubt fades
        latent_dropout: 0  # share of windows whose latents are zeroed
      train: {steps: 600, batch_size: 16, lr: 3.0e-3, optimizer: muon}

  lam:  # Stage 1
    objective:
      reconstruction: weighted  # plain; weighted, as in the paper; or regions, as in the release
      foreground_weight: 5
      background_weight: 1
      band: 0  # pixels around the mask that regions leaves out
      contrast_weight: 0.002  # at its peak
      contrast: pairs  # one mean, as in the paper; or balanced, as in the release
      contrast_schedule: {starts: 0.15, peaks: 0.4, final_share: 0.25}  # shares of the steps, and of the peak
      kl_weight: 1.0e-6
      free_bits: 0.5  # nats a dimension
      zero_weight: 1
      zero_margin: 0.02
    sampler: {labelled_share: 0.75, videos_per_verb: 3, pairs_per_video: 1}
    data_share: 1  # of the training videos that have masks
    clusters: null  # a number takes that many clusters of the latents as primitives, not captions
    train: {steps: 500, batch_size: 24, lr: 2.0e-3, optimizer: muon}
  acwm: {steps: 250, batch_size: 16, lr: 1.5e-3, optimizer: muon}  # Stage 2
  bridge:  # Stage 3
    model: {width: 64, cycle_weight: 3, read_out_weight: 0.3, context: 1}  # context: steps each side, to estimate an action
    pairs_per_video: 48
    few_labels: [2, 8, 32]  # numbers of labelled episodes that actions are also learned from
    train: {steps: 600, batch_size: 256, lr: 5.0e-3}
  adapt: {steps: 250, batch_size: 16, lr: 1.0e-3, optimizer: muon}
  curve: []  # numbers of steps for shorter adaptations, which are scored too

  audit:
    pairs_per_video: 12
    shift_pixels: 1  # of frame_size
  eval:
    frames: 12  # generated after each test clip's first
    clips_per_video: 2
    starts: motion  # where the foreground moves most; or random
    lpips: false  # true downloads VGG-16, of 550 MB
    policy_scenes: 40  # in which scripted policies are ranked, with the built-in robot
  cloning:  # a policy learns from videos that latents have labelled, with the built-in robot; or null
    labelled_episodes: 2  # that teach the read-out
    scenes: 60
    train: {steps: 500, batch_size: 48, lr: 1.0e-2, optimizer: muon, validations: 1, validation_batches: 1}
  report_videos: 6

prm:
  source: built-in  # or the absolute path of recorded play, with discrete actions
  games:  # Gymnasium ids, of any environment with images and discrete actions
    known: [ALE/Pong-v5, ALE/Breakout-v5, ALE/Boxing-v5, ALE/Seaquest-v5]  # trained on, and scored
    other: []  # only trained on
    unseen: [ALE/Freeway-v5, ALE/MsPacman-v5, ALE/Qbert-v5, ALE/YarsRevenge-v5]  # only scored
  seeds: [0]
  arms:  # each may name a system (prm, prm_stable, rssm or yours), override model, train and rssm, and add adapt
    prm_stable:  # ours
      system: prm_stable
      options:  # its remedies against collapse; these are their defaults
        variance_weight: 1  # raises each dimension's std within a game to min_std
        min_std: 0.4
        covariance_weight: 1  # decorrelates the dimensions within a game
        inverse_weight: 6  # reads the action from two latents
        residual: true  # predicts the change
        keypoints: 16  # the encoder finds this many positions in the image
        resnet: false  # true keeps the paper's encoder beside them
        # Or null. It then freezes the encoder, and trains the predictor open loop.
        refit: {steps: 1000, batch_size: 96, lr: 1.0e-2, optimizer: muon, validations: 4, validation_batches: 4}
    prm:  # as published
      train: {lr_shares: {encoder: 0.0005, dynamics: 0.4}, validations: 1}  # at small's size and one rate, it collapses

  play:
    episodes: {train: 64, validation: 4, test: 32, decoder: 12}  # a game; decoder is for unseen ones
    min_frames: 48
    max_frames: 160
    max_lead_in: 80  # random steps before an episode's first frame
    size: [64, 64]
    sticky_actions: 0  # the chance that Atari repeats the last action
    policy: null  # module:Name plays in the place of random actions

  model:
    latent_dim: 32
    window: 16  # frames in a training sequence
    encoder: {channels: [32, 32, 48, 64, 96], stem_stride: 4}
    transformer: {layers: 1, width: 96, heads: 4, mlp_dim: 256}
    attention: action_query  # or self, over state and action joined
    stop_gradient: true
  rssm: {deterministic_dim: 96, stochastic_dim: 24, channels: 32, kl_weight: 0.3, free_nats: 1, plain_encoder: true}  # for system: rssm
  train: {steps: 2400, batch_size: 12, lr: 1.0e-2, optimizer: muon, weight_decay: 0.05, validations: 4, validation_batches: 4}

  decoder:
    channels: 32
    frames_per_game: 2400
    train: {steps: 600, batch_size: 64, lr: 6.0e-3, optimizer: muon}
  eval:
    steps: 32
    starts: 4  # clips from each test episode
    context: 4  # frames that a model is given; the paper gives 1, which is scored too
  steering:  # the player, to the place that a goal frame shows; or null
    blocks: 4  # actions in a plan
    hold: 3  # steps for each
    tolerance: 0.25  # of the distance from the start to the goal
    cem: {samples: 48, elites: 6, rounds: 3, min_gain: 0.02, std: 1, min_std: 0.3, limit: null}
