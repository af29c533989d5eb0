"""The settings and models that pipelines use. They are loaded once, and serve every rig."""

from dataclasses import dataclass, field

from masthead.engines.model import Model
from masthead.engines.ran import Rans
from masthead.perception.config import USUAL_VALID_FOR_S, PerceptionConfig


@dataclass(frozen=True)
class Toolkit:
    config: PerceptionConfig = field(default_factory=PerceptionConfig)
    model: Model | None = None
    rans: Rans | None = None
    scene_valid_s: float = USUAL_VALID_FOR_S

    @property
    def engine(self) -> str:
        return self.model.description if self.model else "none"

    def close(self) -> None:
        if self.model is not None:
            self.model.close()
