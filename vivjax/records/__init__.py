"""Users' files, opened as records that hand out checked windows on demand."""

from vivjax.records.decimation import decimate
from vivjax.records.formats import is_record_name
from vivjax.records.frames import parse_times, read_frame
from vivjax.records.record import Record, open_record
from vivjax.records.scada import Scada, with_scada
from vivjax.records.scada_file import load_scada
from vivjax.records.site import Channel, Site, load_site
from vivjax.records.steadiness import steady_part
from vivjax.records.windowing import Window, windows

__all__ = [
    "Channel",
    "Record",
    "Scada",
    "Site",
    "Window",
    "decimate",
    "is_record_name",
    "load_scada",
    "load_site",
    "open_record",
    "parse_times",
    "read_frame",
    "steady_part",
    "windows",
    "with_scada",
]
