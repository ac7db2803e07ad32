"""NOAA's MRMS rain rate over the contiguous United States, from its public bucket."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import format_instant
from rainahead.sources.downloads import RemoteFile, download_all, is_whole_gzip
from rainahead.sources.options import MRMS_STEP, MrmsOptions, now
from rainahead.sources.web import TransientError, Web, address_of

log = logging.getLogger(__name__)
FIRST_DAY = pd.Timestamp("2020-10-14")
_PREFIX = "CONUS/PrecipRate_00.00/"
_KEY = re.compile(re.escape(_PREFIX) + r"\d{8}/(MRMS_PrecipRate_00\.00_(\d{8}-\d{6})\.grib2\.gz)")
# How far behind the clock the newest frames are looked for. The first is one short listing.
_DELAYS = (pd.Timedelta(minutes=20), pd.Timedelta(hours=12), pd.Timedelta(days=3))


def fetch_mrms(folder: Path, options: MrmsOptions) -> list[Path]:
    end = now() if options.end is None else min(options.end, now())
    with Web("MRMS", tries=options.tries) as web:
        if options.newest is None:
            start, frames = options.start, dict(_frames(web, options.start, end, options.every))
            if frames and (absent := _count(start, end, options.every) - len(frames)) > 0:
                log.warning("MRMS has no file for %d of the stamps in this period.", absent)
        else:
            start, frames = _newest(web, options.newest, end, options.every)
            if frames and options.end is None and end - max(frames) > options.every + _DELAYS[0]:
                log.warning("MRMS is late: its newest frame is of %s.", format_instant(max(frames)))
        if not frames:
            raise RainaheadError(
                f"MRMS has no frames from {format_instant(start)} to {format_instant(end)}. "
                f"Its archive runs from {FIRST_DAY:%Y-%m-%d} to a few minutes ago."
            )
        files = list(frames.values())
        return download_all(web, files, folder, is_whole=is_whole_gzip, threads=4, dry_run=options.dry_run)


def _count(start: pd.Timestamp, end: pd.Timestamp, every: pd.Timedelta) -> int:
    return (end.floor(every) - start.ceil(every)) // every + 1


def _newest(
    web: Web, count: int, end: pd.Timestamp, every: pd.Timedelta
) -> tuple[pd.Timestamp, dict[pd.Timestamp, RemoteFile]]:
    for delay in _DELAYS:
        start = end - count * every - delay
        if len(frames := list(_frames(web, start, end, every))) >= count:
            break
    if 0 < len(frames) < count:
        log.warning("MRMS has only %d frames since %s.", len(frames), format_instant(start))
    return start, dict(frames[-count:])


def _frames(
    web: Web, start: pd.Timestamp, end: pd.Timestamp, every: pd.Timedelta
) -> Iterator[tuple[pd.Timestamp, RemoteFile]]:
    """Keys sort by time, so one paged listing covers any period."""
    address = address_of("RAINAHEAD_MRMS_URL")
    query = {"start-after": f"{_PREFIX}{start:%Y%m%d}/MRMS_PrecipRate_00.00_{start:%Y%m%d-%H%M%S}"}
    tokens = set()
    while True:
        page = web.read(
            f"{address}/", "the list of files", _parse_page, prefix=_PREFIX, **{"list-type": "2"}, **query
        )
        if page is None:
            raise RainaheadError("MRMS has no bucket at its address. Check RAINAHEAD_MRMS_URL.")
        sizes, token = page
        for key, size in sizes.items():
            if not (match := _KEY.fullmatch(key)):
                continue
            if (stamp := pd.to_datetime(match[2], format="%Y%m%d-%H%M%S", errors="coerce")) > end:
                return
            if size and stamp >= start and stamp.round(MRMS_STEP) == stamp.round(every):
                yield stamp, RemoteFile(f"{address}/{key}", match[1], size)
        if not token:
            return
        if token in tokens:
            raise RainaheadError("MRMS gave the same page of its list twice. Try again later.")
        tokens.add(token)
        query = {"continuation-token": token}


def _parse_page(body: bytes) -> tuple[dict[str, int], str | None]:
    try:
        page = ElementTree.fromstring(body)
        if page.tag.endswith("ListBucketResult"):
            entries = page.findall("{*}Contents")
            sizes = {entry.findtext("{*}Key", ""): int(entry.findtext("{*}Size", "")) for entry in entries}
            return sizes, page.findtext("{*}NextContinuationToken")
    except (ElementTree.ParseError, ValueError, LookupError):
        pass
    raise TransientError("the reply is no list of files")
