"""CD-LAM: latent actions cleared of camera and background, a world model on them, and FDCE."""
