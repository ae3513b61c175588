"""Random weights for a network of three convolutions and a head. It takes pixels in 0..1."""

import numpy as np
from numpy.typing import NDArray

SIZE, STRIDE, CLASSES, WIDTH = 128, 8, 4, 16
CELLS = (SIZE // STRIDE) ** 2


def kernel(inputs: int, outputs: int, seed: int, gain: float = 1.0) -> NDArray[np.float32]:
    """[outputs, inputs, 3, 3]"""
    normal = np.random.default_rng(seed).standard_normal((outputs, inputs, 3, 3))
    return np.asarray(normal * gain * np.sqrt(2 / (9 * inputs)), np.float32)


BODY = [kernel(3, WIDTH, 0), kernel(WIDTH, WIDTH, 1), kernel(WIDTH, WIDTH, 2)]
