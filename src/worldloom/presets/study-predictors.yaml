# C-JEPA against SlotFormer and OCVP-Seq on SAVi's slots, on top of the small preset.
studies: {predictors: reason}

reason:
  seeds: [0, 1, 2]
  encoder: savi
  encoders:
    savi:
      features: null  # it reads pixels
      savi:
        num_slots: 7
        slot_dim: 32
        image_size: 32
        clip_frames: 2  # a training sample
        iterations: 2  # of slot attention, on each frame
        channels: 32
        encoder_kernels: [3, 3]
        encoder_stride: 2  # of the first layer
        decoder_kernel: 3
        decoder_strides: [1, 2]
        kl_weight: 1.0e-4
        clustering_start: true  # add a Fourier code of places, and start the weights near k-means
      train: {steps: 3200, batch_size: 8, lr: 5.0e-3, optimizer: muon}
  arms:
    cjepa:
      mask: {num_slots: 2}
    masked_1:
      mask: {num_slots: 1}
    masked_3:
      mask: {num_slots: 3}
    masked_4:
      mask: {num_slots: 4}
    slotformer:
      system: slotformer
      predictor: {residual: false}
      image_loss: {weight: 1, share: 0.06}  # on that share of the predicted frames
    slotformer_no_images:
      system: slotformer
      predictor: {residual: false}
    ocvp_seq:  # one layer of it is two blocks, as many as the others have
      system: ocvp_seq
      predictor:
        transformer: {layers: 1}
      image_loss: {weight: 1, share: 0.06}
    ocvp_seq_no_images:
      system: ocvp_seq
      predictor:
        transformer: {layers: 1}
  train: {steps: 500}
  vqa:
    train: {steps: 500, validations: 4, validation_batches: 12}
