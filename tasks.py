"""Lets `invoke TASK` run tf-refit from a checkout."""

from tfrefit.tasks import namespace

__all__ = ["namespace"]
