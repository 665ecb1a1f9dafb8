# C-JEPA's tables on what is masked, with our relational predictor, on top of the small preset.
studies: {masking: reason}

reason:
  arms:
    cjepa_reseeded: {system: relational}  # the same again, under other seeds
    masked_2:
      system: relational
      mask: {num_slots: 2}
    masked_3:
      system: relational
      mask: {num_slots: 3}
    masked_4:
      system: relational
      mask: {num_slots: 4}
    tokens:
      system: relational
      mask: {num_slots: 4, strategy: token}
    tubes:
      system: relational
      mask: {num_slots: 4, strategy: tube}
    fixed:
      system: relational
      mask: {num_slots: 4, redraw: false}
