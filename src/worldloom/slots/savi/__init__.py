"""SAVi, the encoder of C-JEPA's baselines."""
