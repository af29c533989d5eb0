"""Ingest and the pipeline without a daemon. A stage's error reaches the test."""

from masthead.server.session import Session


class Perception:
    def __init__(self, rig, model=None):
        self.session = Session(rig, detector=model)

    def step(self, frame):
        return self.session.step(frame).scene
