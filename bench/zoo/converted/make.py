"""Makes the TensorFlow and Paddle detectors that are not there yet: python -m bench.zoo.converted.make [PATTERN...]."""

import sys

from .. import runner
from . import from_paddle, from_tensorflow

if __name__ == "__main__":
    sys.exit(runner.main("bench.zoo.converted.make", from_tensorflow.MAKERS | from_paddle.MAKERS, []))
