# The authors' own weights, with the paper preset's data and tests. docs/importing.md fills weights/.
extends: [paper]
empties: [reason.arms, reason.encoders, plan.arms, plan.encoders, cdlam.arms]

reason:  # only ALOE is trained, since C-JEPA's authors released none
  arms:
    cjepa: {predictor: init, mask: init, train: {init: weights/clevrer_cjepa, steps: 0}}
    oc_jepa: {predictor: init, mask: init, train: {init: weights/clevrer_oc_jepa, steps: 0}}
  encoder: videosaur
  encoders:
    videosaur: {system: videosaur, features: init, model: init, train: {init: weights/clevrer_videosaur, steps: 0}}

plan:  # nothing is trained
  arms:
    cjepa: {predictor: init, mask: init, train: {init: weights/pusht_cjepa, steps: 0}}
    oc_jepa: {predictor: init, mask: init, train: {init: weights/pusht_oc_jepa, steps: 0}}
  encoder: videosaur
  encoders:
    videosaur: {system: videosaur, features: init, model: init, train: {init: weights/pusht_cjepa/encoder, steps: 0}}

cdlam:  # no LAM is pretrained; the world model is, since DreamDojo's cannot be imported
  arms:
    cdlam: {}  # Stage 1, run here from DreamDojo's LAM
    baseline:  # the same data and steps, on pretraining's objective
      lam:
        objective: {reconstruction: plain, contrast_weight: 0, kl_weight: 1.0e-6, free_bits: 0, zero_weight: 0}
    planted:
      lam: {planted_bias: 2}
    dreamdojo:  # DreamDojo's LAM as it is. As the paper's baseline, it has no Stage 2.
      lam: {train: {steps: 0}}
      acwm: {steps: 0}
    released:  # CD-LAM's own, after its authors' Stage 1
      lam: {train: {init: weights/cdlam, steps: 0}}
  decode:
    fit: crop
  pretrain:
    lam: {system: cdlam, model: init, train: {init: weights/dreamdojo, steps: 0, batch_size: 4}}
