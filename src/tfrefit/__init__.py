"""Recompile TensorFlow for the CUDA and cuDNN that are already installed."""

__version__ = "0.1.0"
