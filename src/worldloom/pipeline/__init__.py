"""What runs a stage: params, presets, code fingerprints, resuming, projects and plug-ins."""
