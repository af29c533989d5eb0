"""The daemon's settings."""

import ipaddress
from pathlib import Path

from pydantic import Field, field_validator

from masthead.engines.bundle import BUNDLED, Bundle
from masthead.engines.model import Model, Runtime
from masthead.engines.ran_file import BUNDLED_RANS, load_rans
from masthead.messages.rig import Settings
from masthead.perception import PerceptionConfig
from masthead.server.toolkit import Toolkit


class DaemonConfig(Settings):
    listen: str = "127.0.0.1:50051"
    metrics: str | None = "127.0.0.1:9464"
    scene_valid_s: float = Field(default=1.0, ge=0.05, le=60)
    max_watchers: int = Field(default=64, ge=1, le=10_000)
    model: Path | None = BUNDLED
    runtime: Runtime = "auto"
    engines_folder: Path | None = None
    association_weights: Path = BUNDLED_RANS
    perception: PerceptionConfig = PerceptionConfig()

    def open_toolkit(self) -> Toolkit:
        """Raises InputError or EngineError."""
        rans = load_rans(self.association_weights)
        return Toolkit(self.perception, self.open_model(), rans)

    def open_model(self, *, rebuild: bool = False) -> Model | None:
        """Raises InputError or EngineError."""
        if self.model is None:
            return None
        return Model(Bundle.open(self.model), self.runtime, self.engines_folder, rebuild=rebuild)

    @field_validator("model", mode="before")
    @classmethod
    def _or_none(cls, model: object) -> object:
        return None if isinstance(model, str) and model.lower() == "none" else model

    @field_validator("runtime", mode="before")
    @classmethod
    def _any_case(cls, runtime: object) -> object:
        return runtime.lower() if isinstance(runtime, str) else runtime

    @field_validator("listen")
    @classmethod
    def _loopback_only(cls, address: str) -> str:
        host, _ = split_address(address)
        if not is_loopback(host):
            raise ValueError(
                f"{host} is not a loopback address. The API has no credentials, so anyone who reached it "
                "could feed the planner false scenes; reach it through an SSH tunnel"
            )
        return address

    @field_validator("metrics")
    @classmethod
    def _well_formed(cls, address: str | None) -> str | None:
        if address is None or address.lower() == "none":
            return None
        split_address(address)
        return address


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"expected HOST:PORT, not {address!r}")
    return host.strip("[]"), int(port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
