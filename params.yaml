# Every number of the pipeline. Change one with `dvc exp run -S key=value`, or many with
# `worldloom preset NAME`. docs/params.md has the optional keys.
preset: small  # a label for the reports
seed: 0  # fixes the data, the splits and the encoders

split:  # shares of the videos, where the source has no splits of its own
  validation: 0.1
  test: 0.2

video:
  decoder: pyav  # or decord

hardware:
  device: auto  # cuda, mps or cpu
  precision: auto  # bf16, fp16 or fp32; auto takes 16 bits where the hardware has them
  cache_mb: 1024  # training data held in memory at once

mask:  # the history that C-JEPA hides in training
  num_slots: 1  # objects hidden; the token and tube strategies hide as many tokens
  strategy: object  # object, token or tube
  count: fixed  # or up_to: drawn from 0 to num_slots for each sample
  tubes: 4  # rectangles in a tube mask
  redraw: true  # false keeps one mask for all of training, as C-JEPA's release does

reason:
  source: data/reason/world  # or the absolute path of CLEVRER, or of any folder of videos
  seeds: [0]  # training seeds; the masking claim needs 3
  arms:  # each may override encoder, mask, predictor and train
    cjepa: {}
    oc_jepa:
      mask: {num_slots: 0}

  world:  # the built-in source
    videos: {train: 560, validation: 50, test: 120}
    size: 112  # pixels a side
    fps: 6.25
    frames: 32
    unseen_frames: 8  # simulated after the video ends, for predictive questions
    min_objects: 4
    max_objects: 5
    descriptive_questions: 36  # a video
    choice_questions: 2  # at most, a video, of each of the other three types

  decode:
    size: [112, 112]  # height, width; the whole frame is squeezed to it
    max_fps: 6.25  # keep every k-th frame of faster videos; null keeps all
    min_frames: 16  # a shorter video is an error
    skip_bad: false  # true lists unusable videos in the report and goes on

  encoder: videosaur  # the one used by the controls, and by arms that name none
  encoders:
    videosaur:
      features:
        backbone:
          model: facebook/dinov2-small  # a Hugging Face name, or a folder
          image_size: 112  # a multiple of 14
          blocks: 1  # of 12
        coherent_axes: 24  # project on the axes that neighbouring patches share; null keeps all
        affinity: features  # what the similarity loss compares; the paper uses keys
        videos: 240  # training videos that give a clip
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
      train: {steps: 1200, batch_size: 16, lr: 3.0e-3}

  predictor:
    history: 4  # frames seen
    future: 4  # frames predicted by one call
    frameskip: 1
    normalise: true  # standardise the slots
    residual: true  # predict the change from the slot's last visible value
    transformer: {layers: 2, width: 64, heads: 4, mlp_dim: 128}
  train: {steps: 800, batch_size: 32, lr: 3.0e-3}

  rollout:
    frames: 8  # predicted after each video's end
    starts: 6  # points in each test video from which the error is measured

  vqa:
    model:
      frames: 5  # read from each video
      stride: 7
      word_dim: 32
      head_dim: 64
      normalise: true  # standardise the slots
      factored_positions: true  # a code for each frame plus one for each slot, not one for each pair
      transformer: {layers: 2, width: 64, heads: 4, mlp_dim: 128}
    shuffle_slots: true  # reorder the slots of each training sample
    train: {steps: 1800, batch_size: 64, lr: 6.0e-3, optimizer: muon, validation_batches: 24}

  report_videos: 6
