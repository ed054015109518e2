"""Only pre-flight reads this. pack.py makes the wheel."""

from setuptools import setup

# From 2.12 the real file nests a list too.
setup(name="tfrefit_miniature", version="1", install_requires=["six", []])
