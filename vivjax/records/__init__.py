"""Users' files, opened as records that hand out checked windows on demand."""

from vivjax.records.decimation import decimate
from vivjax.records.record import Record, open_record
from vivjax.records.site import Channel, Site, load_site
from vivjax.records.windowing import Window, windows

__all__ = ["Channel", "Record", "Site", "Window", "decimate", "load_site", "open_record", "windows"]
