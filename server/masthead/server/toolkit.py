"""All that a pipeline is handed, loaded once for every rig that follows."""

from dataclasses import dataclass, field

from masthead.engines.model import Model
from masthead.engines.ran import Rans
from masthead.messages import Rig
from masthead.perception import PerceptionConfig, Pipeline


@dataclass(frozen=True)
class Toolkit:
    config: PerceptionConfig = field(default_factory=PerceptionConfig)
    model: Model | None = None
    rans: Rans | None = None

    @property
    def engine(self) -> str:
        return self.model.description if self.model else "none"

    def pipeline(self, rig: Rig) -> Pipeline:
        return Pipeline(rig, self.config, self.model, self.rans)

    def close(self) -> None:
        if self.model is not None:
            self.model.close()
