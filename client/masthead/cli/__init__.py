"""The `masthead` command. Each command imports what it needs late, so the base install can run `watch`."""

import sys

from masthead.cli.app import app
from masthead.cli.terminal import print_error
from masthead.messages import MastheadError

_EXTRAS = {
    "server": {
        "PIL", "cryptography", "cv2", "dpkt", "foxglove_schemas_protobuf", "grpc_health", "grpc_reflection",
        "lz4", "matplotlib", "mcap", "motmetrics", "numba", "onnxruntime", "prometheus_client", "psutil", "pymap3d",
        "pypcd4", "rosbags", "scipy", "simplejpeg", "sklearn", "threadpoolctl", "zstandard",
    },
    "train": {"huggingface_hub", "onnx", "onnxscript", "pycocotools", "safetensors", "torch"},
    "mavlink": {"pymavlink"},
    "nmea": {"pyais", "pynmeagps", "serial"},
    "velodyne": {"velodyne_decoder"},
    "video": {"av"},
}  # fmt: skip


def main() -> None:
    try:
        app()
    except ModuleNotFoundError as error:
        extra = next((name for name, modules in _EXTRAS.items() if (error.name or "").split(".")[0] in modules), None)
        if extra is None:
            raise
        print_error(f"this command needs the `{extra}` extra ({error.name} is missing): install masthead[{extra}]")
        sys.exit(1)
    except (MastheadError, OSError) as error:
        print_error(str(error))
        sys.exit(1)
