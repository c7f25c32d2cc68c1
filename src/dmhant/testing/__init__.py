"""The contract that every model must keep, as a test for models of your own."""

from dmhant.testing.contract import CHECKS, Subject, check_model
from dmhant.testing.datasets import planted

__all__ = ["CHECKS", "Subject", "check_model", "planted"]
