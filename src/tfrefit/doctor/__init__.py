"""Why a TensorFlow will not import or use the GPU on a machine."""
