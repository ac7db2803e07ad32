"""Zenith delays and water vapour from the Nevada Geodetic Laboratory, one ZIP for a station and year."""

import logging
from pathlib import Path

from rainahead.runtime.errors import RainaheadError
from rainahead.sources.downloads import RemoteFile, download_all, is_whole_zip
from rainahead.sources.options import NglOptions, now
from rainahead.sources.web import Web, address_of

log = logging.getLogger(__name__)
FIRST_YEAR = 1994


def fetch_ngl(folder: Path, options: NglOptions) -> list[Path]:
    last = now().year if options.end is None else min(options.end.year, now().year)
    if not (years := range(max(options.start.year, FIRST_YEAR), last + 1)):
        raise RainaheadError(f"NGL's archive runs from {FIRST_YEAR} to the present. Choose a period in it.")
    with Web("NGL", tries=options.tries) as web:
        files = [file for station in options.stations for file in _remote_files(web, station, years)]
        # A university's server, not a cloud: two at a time.
        return download_all(web, files, folder, is_whole=is_whole_zip, threads=2, dry_run=options.dry_run)


def _remote_files(web: Web, station: str, years: range) -> list[RemoteFile]:
    files, absent = [], []
    for year in years:
        name = f"{station}.{year}.trop.zip"
        url = f"{address_of('RAINAHEAD_NGL_URL')}/{station}/{name}"
        if (size := web.size(url, name)) is None:
            absent.append(str(year))
        else:
            files.append(RemoteFile(url, name, size))
    if not files:
        raise RainaheadError(
            f"NGL has nothing for {station} in {', '.join(absent)}. "
            "Look up the station's code and years at geodesy.unr.edu."
        )
    if absent:
        log.warning("NGL has nothing for %s in %s.", station, ", ".join(absent))
    return files
