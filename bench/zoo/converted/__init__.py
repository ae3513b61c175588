"""Detectors from TensorFlow and Paddle, which need an environment of their own."""
