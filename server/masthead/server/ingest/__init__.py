"""All of time and admission. The daemon and evaluation both take their frames through `Ingest`."""

from masthead.server.ingest.admission import Admitted, Dropped, Ingest, Reset
from masthead.server.ingest.frame_age import Arrival

__all__ = ["Admitted", "Arrival", "Dropped", "Ingest", "Reset"]
