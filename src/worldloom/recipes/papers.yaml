# The papers' figures, and the tables of each study. Figures are from Nam et al. (arXiv 2602.11389),
# Wei et al. (arXiv 2607.09185) and Song et al. (doi 10.19328/j.cnki.2096-8655.2026.01.018).

data:  # what each paper measured on; its figures are quoted only there, or on our stand-in for it
  reason: CLEVRER
  plan: Push-T
  cdlam: real video at 480 by 640 pixels
  prm: Atari

claims:  # what the paper reports, as treatment against control; quoted only beside its own models
  reason.masking_helps_counterfactual: {treatment: 68.81, control: 47.68, unit: "%"}
  plan.pixels_beats_random: 88.67%; no random control
  plan.masking_helps: {treatment: 88.67, control: 76.00, unit: "%"}
  cdlam.debiasing_lowers_fdce: {treatment: 8.24, control: 12.63}
  cdlam.debiasing_lowers_stage2_fdce: {treatment: 19.63, control: 34.00}
  cdlam.zero_action: {treatment: 5.03, control: 10.71}
  cdlam.transfer: {treatment: 22.55, control: 24.36}
  cdlam.camera_shift: 0.156 against 0.555 in x; 0.110 against 0.545 in y
  prm.published_beats_still: the latent error levels off after about 15 steps; no control
  prm.generalises: flat after about 3 steps on unseen games, and 15 on known ones
  prm.stop_gradient_prevents_collapse: collapses without it
  prm.action_query_decodes_better: better decoded frames after 5 steps
  prm.matches_rssm: the curves match on known games

# The question that each claim answers. A report opens with the first floor here that it has.
questions:
  reason.learns_collisions: Does the predictor foresee where colliding objects go?
  reason.beats_copy: Is predicting the slots better than copying them?
  reason.counterfactual_rollout: Does the predictor foresee what removing an object changes?
  reason.uses_video: Do the answers use the video?
  reason.beats_chance: Are the multiple-choice answers better than chance?
  reason.imagining_helps: Does imagining help with counterfactual questions?
  reason.detects_no_interaction: Do the questions expose a predictor whose objects cannot interact?
  reason.masking_helps_counterfactual: Does masking objects improve counterfactual answers?
  reason.rollout_helps: Does a rollout help with predictive questions?
  reason.influence_finds_collisions: Does the influence between slots find collisions better than their distance does?
  plan.pixels_beats_random: Does planning from pixels reach more goals than random actions do?
  plan.state_beats_random: Does planning on the true state reach more goals than random actions do?
  plan.masking_helps: Does masking objects improve planning?
  cdlam.beats_still: Is the generated motion nearer the truth than a frozen frame is?
  cdlam.follows_actions: Does the generated motion follow the commands?
  cdlam.moves_objects: Does the handled object move as it should?
  cdlam.detects_planted_bias: Does FDCE expose a bias that was planted in the latents?
  cdlam.debiasing_lowers_fdce: Does debiasing lower FDCE?
  cdlam.debiasing_lowers_stage2_fdce: Does debiasing lower FDCE before the model is adapted to the robot?
  cdlam.zero_action: Does debiasing keep the scene stiller under zero actions?
  cdlam.transfer: Does debiasing help actions carry over to another scene?
  cdlam.camera_shift: Does debiasing make the latents respond less to the camera?
  cdlam.debiasing_helps_few_labels: Does debiasing help to read actions from few labels?
  cdlam.latents_beat_flow: Do the latents tell actions better than optical flow does?
  cdlam.latents_beat_features: Do the latents tell actions better than DINOv2's features do?
  cdlam.latents_help_policy: Does a policy learn more from videos that the latents have labelled?
  cdlam.lam_uses_latents: Does the LAM's decoder need the latent of its own pair of frames?
  cdlam.ranks_policies: Does the world model rank policies as the simulator does?
  prm.follows_player: Does the model foresee where the player goes, better than staying still does?
  prm.actions_move_player: Does the predicted player move as the actions say?
  prm.published_beats_still: Does PRM as published foresee the player better than staying still does?
  prm.steers_player: Does planning with the model steer the player to more goals than random actions do?
  prm.action_query_decodes_better: Do actions as queries give better decoded frames than self-attention does?
  prm.beats_copy: Is predicting the latents better than copying the first frame's?
  prm.uses_actions: Do the predictions use the actions?
  prm.generalises: Does the model foresee the player in games that it never saw?
  prm.stop_gradient_prevents_collapse: Does the stop-gradient prevent collapse?
  prm.action_query_helps: Do actions work better as queries than in self-attention?
  prm.pretraining_helps: Do other games help a model to learn a new one from few episodes?
  prm.rssm_beats_copy: Does the RSSM foresee the player better than staying still does?
  prm.matches_rssm: Does one model for all games match an RSSM for each?

# By the score's name in results.parquet. A difference in a score gets no verdict while a floor in
# `needs` is not supported, or while the column constant_<outputs> marks one of the arms.
columns:
  predictive_per_question: &answers
    {title: predictive per question (%), better: higher, percent: true, format: .1f, needs: [reason.beats_chance], outputs: predictive_choices}
  counterfactual_per_question: &counterfactual
    {<<: *answers, title: counterfactual per question (%), needs_if_tested: [reason.imagining_helps], outputs: counterfactual_choices}
  counterfactual_per_option: {<<: *counterfactual, title: counterfactual per option (%)}
  predictive_per_option: {<<: *answers, title: predictive per option (%), outputs: predictive_choices}
  explanatory_per_question: {<<: *answers, title: explanatory per question (%), outputs: explanatory_choices}
  explanatory_per_option: {<<: *answers, title: explanatory per option (%), outputs: explanatory_choices}
  descriptive: {<<: *answers, title: descriptive (%), needs: [reason.uses_video], outputs: answers}
  overall: {<<: *answers, title: average (%), outputs: choices}
  future_error: &predictions {title: slot MSE, better: lower, format: .4f, needs: [reason.beats_copy], outputs: predictions}
  copy_error: {title: slot MSE of copying, better: lower, format: .4f}
  pixel_error: {<<: *predictions, title: pixels from the true future, format: .2f}
  hit_error: {<<: *predictions, title: pixels after a hit, format: .2f}
  influence_auroc: {<<: *predictions, title: AUROC of influence, better: higher, format: .2f}
  edited_error: {<<: *predictions, title: pixels from the rerun, format: .1f}
  unedited_error: {<<: *predictions, title: the same without the edit, format: .1f}
  strict_any: &plans {title: success (%), better: higher, percent: true, format: .1f, needs: [plan.pixels_beats_random], outputs: plans}
  block_any: {<<: *plans, title: block success (%)}
  tokens: {title: tokens}
  candidates: {title: most candidates a plan, format: .0f}
  seconds_per_plan: {title: seconds a plan, format: .3f}
  recorded_fdce: &videos
    {title: FDCE, better: lower, format: .3f, needs: [cdlam.beats_still, cdlam.follows_actions], needs_if_tested: [cdlam.moves_objects, cdlam.detects_planted_bias, cdlam.lam_uses_latents], outputs: videos}
  own_fdce: {<<: *videos, title: Stage 2 FDCE, format: .2f, needs: [cdlam.beats_still]}
  zero_response: &latents {title: still-pair response, better: lower, format: .3f, needs: [cdlam.beats_still], outputs: latents}
  camera_shift: {<<: *latents, title: camera response, format: .2f}
  embodiment: {<<: *latents, title: embodiment probe (%), percent: true, format: .0f}
  recorded_object_error: {<<: *videos, title: error of the handled object, format: .2f}
  few_labels_r2: {<<: *latents, title: R² from few labels, better: higher}
  rank_correlation: {<<: *videos, title: policy ranks, better: higher, format: .2f}
  debiasing_pairs: {title: frame pairs on offer, format: .0f}
  debiasing_videos_seen: {title: videos seen, format: .0f}
  debiasing_epochs: {title: epochs, format: .1f}
  acwm_weights: {title: weights, format: ",.0f"}
  player_error: {title: "the player's error, over staying still's", better: lower, format: .2f, needs: [prm.follows_player]}
  steering_success: {title: steering success (%), better: higher, percent: true, format: .0f, needs: [prm.follows_player]}
  model_changed_l2: {title: decoded L2 on changed pixels, better: lower, format: .4f, needs: [prm.beats_copy, prm.uses_actions], outputs: latents}

studies:
  masking:
    recipe: reason
    differences: >-
      The paper trains on CLEVRER's 10,000 videos, with a 6-layer predictor and 400 epochs of ALOE.
      The built-in world has a few hundred videos, and each model trains for two minutes. Our
      slots say where their objects are and how they move, and our reasoner runs programs on the
      predictor's rollouts. The paper's counterfactual answers come from ALOE, which never sees the predictor for them.
    tables:
      - title: Masked slots, by answers
        control: oc_jepa
        columns: [counterfactual_per_question, overall]
        rows: &masked_slots
          - {arm: oc_jepa, label: 0 of 7, paper: {counterfactual_per_question: "47.68", overall: "82.79"}}
          - {arm: cjepa, label: 1 of 7, paper: {counterfactual_per_question: "49.67"}}
          - {arm: masked_2, label: 2 of 7, paper: {counterfactual_per_question: "50.25"}}
          - {arm: masked_3, label: 3 of 7, paper: {counterfactual_per_question: "63.60"}}
          - {arm: masked_4, label: 4 of 7, paper: {counterfactual_per_question: "68.81", overall: "89.40"}}
          - {arm: state, label: "0 of 7, on true states"}
          - {arm: independent, label: "0 of 7, and objects cannot see one another"}
      - title: Masked slots, by prediction
        control: oc_jepa
        columns: &prediction [hit_error, pixel_error, influence_auroc, edited_error, unedited_error]
        rows: *masked_slots
      - title: Kinds of mask, by answers
        text: >-
          Each hides exactly as many tokens as 4 of 7 objects would. The paper's tubes hide fewer than
          their label says. A fixed mask is drawn once for all of training, as in the release.
        control: masked_4
        columns: [counterfactual_per_question, overall]
        rows: &kinds_of_mask
          - {arm: masked_4, label: objects, paper: {counterfactual_per_question: "68.81"}}
          - {arm: tokens, label: tokens, paper: {counterfactual_per_question: "68.88"}}
          - {arm: tubes, label: tubes, paper: {counterfactual_per_question: "69.81"}}
          - {arm: fixed, label: "objects, fixed"}
      - title: Kinds of mask, by prediction
        control: masked_4
        columns: *prediction
        rows: *kinds_of_mask
      - title: Where masking might help, by answers
        text: >-
          Every row takes half of small's steps. A masked row hides 2 of 7 slots on average, and is set
          against a model that masks none, with the same change. The preset study-resting changes how many objects are at rest.
        control: half_steps
        columns: [counterfactual_per_question, overall]
        rows: &where_it_might_help
          - {arm: half_steps, label: none masked}
          - {arm: half_steps_masked, label: masked}
          - {arm: history_0, label: "masked, with no loss on the history"}
          - {arm: history_quarter, label: "masked, with a quarter of that loss"}
          - {arm: up_to_4, label: "from 0 to 4 masked, as drawn"}
          - {arm: without_velocity, label: "without velocity, none masked"}
          - {arm: without_velocity_masked, label: "without velocity, masked", control: without_velocity}
          - {arm: tenth_of_data, label: "a tenth of the videos, none masked"}
          - {arm: tenth_of_data_masked, label: "a tenth of the videos, masked", control: tenth_of_data}
      - title: Where masking might help, by prediction
        control: half_steps
        columns: *prediction
        rows: *where_it_might_help
      - title: On plain VideoSAUR's slots
        text: They have no geometry, so a linear probe reads each position, and the program reasoner cannot answer from them.
        control: videosaur
        columns: [hit_error, pixel_error, future_error, copy_error, influence_auroc]
        rows:
          - {arm: videosaur, label: 0 of 7}
          - {arm: videosaur_masked, label: 2 of 7}

  resting:
    recipe: reason
    differences: >-
      The paper has no such test. Three of each scene's four or five objects start at rest, where small
      has one or two. The first frame then tells most of a masked object's history. The slots are true
      states, since our motion encoder fails where most objects never move.
    tables:
      - title: Masked slots, by answers
        control: oc_jepa
        columns: [counterfactual_per_question, overall]
        rows: &mostly_at_rest
          - {arm: oc_jepa, label: 0 of 7}
          - {arm: cjepa, label: 2 of 7}
      - title: Masked slots, by prediction
        control: oc_jepa
        columns: *prediction
        rows: *mostly_at_rest

  settings:
    recipe: reason
    differences: >-
      The paper has none of these settings. It trains a larger network on 10,000 videos, for 30 epochs.
    tables:
      - title: Each setting undone
        text: Every row is C-JEPA's network with nothing masked. All but the first take half of small's steps.
        control: half_steps
        columns: [hit_error, pixel_error, counterfactual_per_option]
        rows:
          - {arm: oc_jepa, label: "all settings, and all the steps"}
          - {arm: half_steps, label: all settings}
          - {arm: equal_weights, label: every column weighs the same}
          - {arm: without_velocity, label: no velocity in the slots}
          - {arm: with_appearance, label: appearance is read and predicted}
          - {arm: without_mirroring, label: no mirroring}
          - {arm: even_sampling, label: every window is as likely}
          - {arm: slots_as_they_are, label: the five above together}
          - {arm: without_residual, label: no residual output}
          - {arm: adamw, label: AdamW in the place of Muon}

  predictors:
    recipe: reason
    differences: >-
      The paper compares these predictors on SAVi's slots of CLEVRER, through ALOE. Here they get the
      recipe's own slots, the same settings and optimiser, and about the same time to train, and answers come from programs
      run on their rollouts. The reconstruction loss needs SAVi's decoder, so it has a table of its own.
    tables:
      - title: Predictors, in pixels
        control: cjepa
        columns: [hit_error, pixel_error, future_error, copy_error, edited_error, unedited_error]
        rows:
          - {arm: cjepa, label: C-JEPA}
          - {arm: oc_jepa, label: OC-JEPA}
          - {arm: slotformer, label: SlotFormer}
          - {arm: ocvp_seq, label: OCVP-Seq}
          - {arm: relational, label: our relational}
          - {arm: independent, label: "OC-JEPA, with objects that cannot see one another"}
          - {arm: state, label: "OC-JEPA, on true states"}
      - title: Predictors, by answers
        control: cjepa
        columns: [counterfactual_per_question, counterfactual_per_option, predictive_per_option]
        rows:
          - {arm: cjepa, label: C-JEPA, paper: {counterfactual_per_option: "85.16", counterfactual_per_question: "60.19"}}
          - {arm: oc_jepa, label: OC-JEPA, paper: {counterfactual_per_option: "76.69", counterfactual_per_question: "41.10"}}
          - {arm: slotformer, label: SlotFormer, paper: {counterfactual_per_option: "79.28", counterfactual_per_question: "47.29"}}
          - {arm: ocvp_seq, label: OCVP-Seq, paper: {counterfactual_per_option: "83.21", counterfactual_per_question: "56.06"}}
          - {arm: relational, label: our relational}
          - {arm: no_rollout, label: the observed collisions alone}
      - title: C-JEPA on each encoder
        text: The slots of VideoSAUR and SAVi have no geometry, so a linear probe reads each position, and its error is part of theirs.
        control: cjepa
        columns: [hit_error, pixel_error]
        rows:
          - {arm: cjepa, label: our motion}
          - {arm: cjepa_videosaur, label: VideoSAUR}
          - {arm: cjepa_savi, label: SAVi}
      - title: On SAVi's slots
        paper: Without reconstruction, the paper's average accuracy falls from 79.44 to 44.94 for SlotFormer, and from 83.11 to 80.09 for OCVP-Seq.
        control: cjepa_savi
        columns: [pixel_error, hit_error, future_error, copy_error]
        rows:
          - {arm: cjepa_savi, label: C-JEPA}
          - {arm: slotformer_savi, label: SlotFormer}
          - {arm: slotformer_savi_no_images, label: without reconstruction, control: slotformer_savi}
          - {arm: ocvp_seq_savi, label: OCVP-Seq}
          - {arm: ocvp_seq_savi_no_images, label: without reconstruction, control: ocvp_seq_savi}

  reasoner:
    recipe: reason
    differences: >-
      The paper's ALOE has 12 layers, and trains for 400 epochs on CLEVRER's 10,000 videos. This one
      trains for minutes, and each of its tokens holds an object's whole track.
    tables:
      - title: ALOE
        control: question_only
        columns: [descriptive, explanatory_per_option, predictive_per_option, counterfactual_per_option, overall]
        rows:
          - {arm: question_only, label: the question alone}
          - {arm: no_rollout, label: "from pixels, with no rollout"}
          - {arm: cjepa, label: from pixels, paper: {overall: "89.40"}}
          - {arm: state, label: on true states}

  planning:
    recipe: plan
    differences: >-
      The paper plans towards goals from expert training episodes, on VideoSAUR's slots or 196 patches,
      with 9,000 candidates a plan on a GPU. Here the goals come from held-out scripted play, and the slots
      of our encoder motion start with the pose of a learned mask, and are seen from the pusher.
      DINO-WM has the same search as the rest. Its patch grid, channels, history and DINOv2 blocks
      are shrunk for a CPU, and its patches cannot be seen from the pusher.
    tables:
      - title: World models
        paper: The paper's 50 episodes take 673 seconds with C-JEPA, and 5,763 with DINO-WM.
        control: cjepa
        columns: [strict_any, tokens, candidates, seconds_per_plan]
        rows:
          - {arm: dino_wm, label: DINO-WM, paper: {strict_any: "91.33", tokens: 196 x 384}}
          - {arm: dino_wm_registers, label: DINO-WM with registers, control: dino_wm, paper: {strict_any: "88.00", tokens: 196 x 384}}
          - {arm: oc_dino_wm, label: OC-DINO-WM, paper: {strict_any: "60.67", tokens: 6 x 128}}
          - {arm: oc_jepa, label: OC-JEPA, paper: {strict_any: "76.00", tokens: 6 x 128}}
          - {arm: cjepa, label: C-JEPA, paper: {strict_any: "88.67", tokens: 6 x 128}}
          - {arm: state, label: OC-JEPA on the true state}
          - {arm: simulator, label: CEM on the true simulator}
          - {arm: random, label: random actions}
      - title: Encoders
        text: The cluttered world has the same episodes and goals, on a textured floor, in colours that vary, with a moving distractor.
        control: cjepa
        columns: [strict_any, block_any]
        rows:
          - {arm: cjepa, label: motion}
          - {arm: colours, label: colours}
          - {arm: cluttered, label: "motion, cluttered"}
          - {arm: cluttered_colours, label: "colours, cluttered", control: cluttered}
      - title: Conditioning
        paper: The paper finds tokens better than concatenation.
        control: cjepa
        columns: [strict_any, seconds_per_plan]
        rows:
          - {arm: cjepa, label: "as two more slots, as released"}
          - {arm: action_tokens, label: "as tokens with no anchor, which is ours"}
          - {arm: concatenated, label: concatenated to the slots}
      - title: Kinds of mask
        text: Planning masks nothing. With a fixed count, no training sample is like that.
        control: objects
        columns: [strict_any]
        rows:
          - {arm: objects, label: "objects, 1 of 4", paper: {strict_any: "88.67"}}
          - {arm: objects_up_to, label: "objects, 0 or 1 of 4"}
          - {arm: tokens, label: "tokens, 1 of 4", paper: {strict_any: "84.67"}}
          - {arm: tubes, label: "tubes, 1 of 4", paper: {strict_any: "55.33"}}

  debiasing:
    recipe: cdlam
    differences: &cdlam_differences >-
      The paper fine-tunes a LAM of 710 million weights and a world model of 2 billion, on 100 hours of
      real video, and measures FDCE at 480 by 640 pixels. Here both are about ten thousand times
      smaller, and train on a simulated tabletop at 64 pixels. The LAM has the paper's network and
      objectives. The world model is ours, and warps the first frame.
    tables:
      - title: Objectives
        paper: The paper measures this table under a protocol of its own.
        text: The embodiment probe is a linear one that tells the hand's videos from the robot's by their latents; 50% is chance.
        control: cdlam
        columns: [recorded_fdce, own_fdce, few_labels_r2, zero_response, camera_shift, embodiment, rank_correlation]
        rows:
          - {arm: cdlam, label: all three, paper: {recorded_fdce: "17.23"}}
          - {arm: no_weighting, label: without foreground weighting, paper: {recorded_fdce: "18.40"}}
          - {arm: no_contrast, label: without the contrast, paper: {recorded_fdce: "19.07"}}
          - {arm: no_zero, label: without the zero loss, paper: {recorded_fdce: "16.10", camera_shift: "0.637"}}
          - {arm: weighting_only, label: foreground weighting alone}
          - {arm: clustered, label: "all three, on clusters of z and no captions"}
          - {arm: baseline, label: none}
          - {arm: planted, label: "all three, and then a planted bias"}
      - title: Little robot data
        text: Stage 3 has the commands of 8 episodes. The recipe's own report gives each strength of the nuisances apart.
        control: baseline_8
        columns: [recorded_fdce, rank_correlation]
        rows:
          - {arm: cdlam_8, label: debiased}
          - {arm: baseline_8, label: baseline}

  efficiency:
    recipe: cdlam
    differences: *cdlam_differences
    tables:
      - title: Debiasing data
        text: Every tier gets the same steps, so a smaller one is seen more often.
        control: baseline
        columns: [recorded_fdce, debiasing_pairs, debiasing_videos_seen, debiasing_epochs, zero_response]
        rows:
          - {arm: baseline, label: no debiasing, paper: {recorded_fdce: "12.63"}}
          - {arm: data_4, label: 4% of the masked videos, paper: {recorded_fdce: 8.91 with 1 hour}}
          - {arm: data_20, label: 20%, paper: {recorded_fdce: 8.87 with 10 hours}}
          - {arm: cdlam, label: all, paper: {recorded_fdce: "8.24 with 100 hours; 7.97 with 1,000"}}
          - {arm: planted, label: "debiased, and then a planted bias"}
      - title: Size of the world model
        control: baseline
        columns: [recorded_fdce, acwm_weights]
        rows:
          - {arm: baseline, label: small, paper: {recorded_fdce: "12.63", acwm_weights: 2 billion}}
          - {arm: cdlam, label: "small, debiased", paper: {recorded_fdce: "8.24", acwm_weights: 2 billion}}
          - {arm: baseline_large, label: large, paper: {recorded_fdce: "11.11", acwm_weights: 14 billion}}
          - {arm: cdlam_large, label: "large, debiased", control: baseline_large, paper: {recorded_fdce: "7.73", acwm_weights: 14 billion}}

  prm:
    recipe: prm
    differences: >-
      The paper gives curves and pictures, and no table. Here the latents are 32 wide and not 256, and
      models are scored by the player's position, which the paper does not read. The paper trains on 40 games.
    tables:
      - title: World models
        control: prm_stable
        columns: [player_error, steering_success, model_changed_l2]
        rows:
          - {arm: prm_stable, label: "prm_stable, which is PRM with our remedies"}
          - {arm: self_attention, label: prm_stable with self-attention}
          - {arm: prm, label: PRM as published}
          - {arm: no_stop_gradient, label: without its stop-gradient, control: prm}
          - {arm: rssm, label: RSSM}

  games:
    recipe: prm
    differences: >-
      The paper trains on 40 games, for far longer, and does not read the player's position.
    tables:
      - title: With many games
        control: prm_stable
        columns: [player_error]
        rows:
          - {arm: prm_stable, label: "prm_stable, which is PRM with our remedies"}
          - {arm: prm, label: PRM as published}

  remedies:
    recipe: prm
    differences: >-
      The paper has none of these remedies. Its own text suggests a loss over all future steps.
    tables:
      - title: From the published model to ours
        text: Each row adds to the one that it is set against. Those between the first and the last take 900 steps, and not 2,400.
        columns: [player_error, steering_success]
        rows:
          - {arm: prm, label: PRM as published}
          - {arm: all_steps, label: with its loss over all future steps, control: prm}
          - {arm: variance, label: PRM with the variance and covariance terms, control: prm}
          - {arm: inverse, label: and the inverse loss, control: variance}
          - {arm: refit, label: "and a residual predictor, refitted open loop", control: inverse}
          - {arm: keypoints, label: and keypoints beside the ResNet, control: refit}
          - {arm: prm_stable, label: "and no ResNet, which is prm_stable", control: keypoints}
