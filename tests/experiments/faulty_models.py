"""Models that fail, in a module that worker processes can import."""

import os
import signal
import threading

from dmhant.models import Model, ModelSettings
from dmhant.models.spec import ModelSpec


class Raises(Model):
    def __init__(self, settings, context):
        raise ZeroDivisionError("on purpose")


class Dies(Model):
    def __init__(self, settings, context):
        os.kill(os.getpid(), signal.SIGKILL)


class Hangs(Model):
    def __init__(self, settings, context):
        threading.Event().wait()


def entry(model):
    return ModelSpec(model.__name__.lower(), model.__name__.lower(), model, ModelSettings, "")
