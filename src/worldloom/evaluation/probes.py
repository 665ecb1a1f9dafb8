"""A linear probe: what can be read from a representation without a network."""

import numpy as np

RIDGE = 1e-3


class LinearProbe:
    """Ridge regression, fitted from running sums so that memory does not grow with the data."""

    def __init__(self, inputs: int, outputs: int) -> None:
        self._gram = np.zeros((inputs + 1, inputs + 1))
        self._cross = np.zeros((inputs + 1, outputs))

    @staticmethod
    def _with_bias(inputs: np.ndarray) -> np.ndarray:
        return np.pad(inputs.astype(float), ((0, 0), (0, 1)), constant_values=1)

    def add(self, inputs: np.ndarray, targets: np.ndarray, weight: float = 1) -> None:
        design = self._with_bias(inputs)
        self._gram += weight * design.T @ design
        self._cross += weight * design.T @ targets

    @property
    def mean_target(self) -> np.ndarray:
        return self._cross[-1] / self._gram[-1, -1]

    def weights(self) -> np.ndarray:
        """(inputs + 1, outputs). The last row is the bias."""
        return np.linalg.solve(self._gram + RIDGE * np.eye(len(self._gram)), self._cross)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return self._with_bias(inputs) @ self.weights()
