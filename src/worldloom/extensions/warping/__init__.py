"""`warping`: our ACWM that moves the first frame along a dense flow, and draws what is new."""
