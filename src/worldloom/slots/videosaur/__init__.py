"""VideoSAUR on DINOv2's features, the encoder of C-JEPA's paper."""
