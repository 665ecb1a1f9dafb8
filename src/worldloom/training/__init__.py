"""The one training loop, and the layers that the models share."""
