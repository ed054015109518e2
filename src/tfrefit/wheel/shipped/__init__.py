"""Code that goes into the wheels that we build. It runs on Python 3.5 and later, without tf-refit."""
