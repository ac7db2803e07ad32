"""DWD's DX scans, through wradlib: one sweep that follows the terrain, of 128 bins of 1 km."""

from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from rainahead.formats.grid.layer import Layer, Packing
from rainahead.formats.input_file import InputFile
from rainahead.formats.options import ReadOptions
from rainahead.formats.polar.sweeps import Rays, Site, Sweep, polar_layers, quantity_of
from rainahead.runtime.errors import import_extra

_BINS, _BIN_M = 128, 1000.0
_USUAL_ELEVATION_DEG = 0.8
_END_OF_HEADER = b"\x03"
# A file gives its radar's WMO number only. These are DWD's sites of 2018.
_SITES = {
    "10103": Site("Borkum", (6.748292, 53.564011), 36),
    "10132": Site("Boostedt", (10.046899, 54.004381), 125),
    "10169": Site("Rostock", (12.058076, 54.175660), 37),
    "10339": Site("Hannover", (9.694533, 52.460083), 98),
    "10356": Site("Ummendorf", (11.176091, 52.160096), 185),
    "10392": Site("Prötzel", (13.858212, 52.648667), 194),
    "10410": Site("Essen", (6.967111, 51.405649), 185),
    "10440": Site("Flechtdorf", (8.801998, 51.311197), 628),
    "10488": Site("Dresden", (13.768639, 51.124639), 263),
    "10557": Site("Neuhaus", (11.135034, 50.500114), 880),
    "10605": Site("Neuheilenbach", (6.548328, 50.109656), 586),
    "10629": Site("Offenthal", (8.712933, 49.984745), 246),
    "10780": Site("Eisberg", (12.402788, 49.540667), 799),
    "10832": Site("Türkheim", (9.782675, 48.585379), 768),
    "10873": Site("Isen", (12.101779, 48.174705), 678),
    "10908": Site("Feldberg", (8.003611, 47.873611), 1516),
    "10950": Site("Memmingen", (10.219222, 48.042145), 724),
}


def dx_sweeps(file: InputFile, head: bytes, options: ReadOptions) -> list[Layer]:
    text, end, _ = head.partition(_END_OF_HEADER)
    header = _radolan().parse_dx_header(text.decode("latin-1"))
    # Of a file that is cut short, wradlib gives fewer rays or never returns. The count may be 1 off.
    if not end or file.path.stat().st_size < max(header["bytes"] - 1, len(text) + 4):
        raise EOFError("it is shorter than its header says")
    site = _SITES.get(header["radarid"], Site(f"radar {header['radarid']}", None))
    elevation = float(np.mean(header.get("elevprofile", _USUAL_ELEVATION_DEG)))
    time = np.datetime64(header["datetime"].replace(tzinfo=None), "ns")
    sweep = Sweep(file, site, "DBZH", elevation, time, _BINS * _BIN_M, partial(_load, file))
    file.release()
    return polar_layers(file, "DWD DX", [sweep] if quantity_of("DBZH", "", options) else [], ["DBZH"])


def _radolan() -> Any:
    return import_extra("wradlib", extra="radar", purpose="A DX scan").io.radolan


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _load(file: InputFile) -> Rays:
    with file.opened(_open) as stream:
        dbz, header = _radolan().read_dx(stream)
        file.close()
    dbz[header["clutter"]] = np.nan
    # The azimuths are where the rays begin: so taken, neighbouring radars put a storm in the same place.
    return Rays(dbz, Packing(), header["azim"] + 0.5, (np.arange(_BINS) + 0.5) * _BIN_M)
