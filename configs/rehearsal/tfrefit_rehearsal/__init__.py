"""A small part of a TensorFlow build, made to try a toolchain. This is not TensorFlow."""

import ctypes
import os

library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "librehearsal.so"))
library.error_text.restype = ctypes.c_char_p


def scale_and_add(device, scale, x, y):
    """Returns y + scale * x, computed on the GPU with that index."""
    vector = ctypes.c_float * len(x)
    result = vector(*y)
    status = library.scale_and_add(device, ctypes.c_float(scale), vector(*x), result, len(x))
    if status:
        raise RuntimeError(library.error_text(status).decode())
    return list(result)
