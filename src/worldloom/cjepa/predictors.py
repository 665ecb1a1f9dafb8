"""The models that predict slots from slots alone."""

from worldloom.cjepa.autoregressive import Autoregressive
from worldloom.cjepa.predictor import Predictor
from worldloom.cjepa.relational import RelationalPredictor

PREDICTORS = (Predictor, RelationalPredictor, Autoregressive)
