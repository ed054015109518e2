"""Scripts that run in the wheel's own environment, on Python 3.5 and later, without tf-refit."""
