# C-JEPA's tables on what is masked, on top of the small preset.
studies: {masking: reason}

reason:
  arms:
    cjepa_reseeded: {}  # the same again, under other seeds
    masked_2:
      mask: {num_slots: 2}
    masked_3:
      mask: {num_slots: 3}
    masked_4:
      mask: {num_slots: 4}
    tokens:
      mask: {num_slots: 4, strategy: token}
    tubes:
      mask: {num_slots: 4, strategy: tube}
    fixed:
      mask: {num_slots: 4, redraw: false}
