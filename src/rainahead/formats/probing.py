"""Tells a file by its content, and reads its header."""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from rainahead.formats import limits
from rainahead.formats.archives import archive_kind
from rainahead.formats.forecasts import is_forecast_table
from rainahead.formats.grid.cf import cf_layers
from rainahead.formats.grid.esri_ascii import esri_ascii_layers, is_esri_ascii
from rainahead.formats.grid.layer import Layer
from rainahead.formats.grid.radolan import is_radolan, radolan_layers
from rainahead.formats.grid.raw import RawDataset, raw_dataset
from rainahead.formats.grid.unread import what_it_is
from rainahead.formats.input_file import InputFile, NoRainError, errors_naming
from rainahead.formats.listing import GRID_SUFFIXES, is_zarr
from rainahead.formats.options import ReadOptions
from rainahead.formats.polar.files import binary_sweeps, netcdf_sweeps
from rainahead.formats.prepared import VERSION_KEY, check_version, is_forecast
from rainahead.runtime.errors import RainaheadError

if TYPE_CHECKING:
    from rainahead.formats.grid.importer import Importer

_HDF5, _CLASSIC_NETCDF = b"\x89HDF\r\n\x1a\n", (b"CDF\x01", b"CDF\x02", b"CDF\x05")
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@dataclass
class Found:
    layers: list[Layer] = field(default_factory=list)
    others: list[InputFile] = field(default_factory=list)
    """Files that hold no grid; they may hold stations."""
    passed_over: list[str] = field(default_factory=list)
    """Sound files that are not what is wanted, each with the reason."""

    def __iadd__(self, other: "Found") -> Self:
        self.layers += other.layers
        self.others += other.others
        self.passed_over += other.passed_over
        return self


def probe(file: InputFile, options: ReadOptions, importer: "Importer | None") -> Found | None:
    """What the file holds; None for an archive, whose members are to be probed in turn."""
    with errors_naming(file.label):
        try:
            return _probe(file, options, importer)
        except NoRainError as error:
            file.release()
            return Found(passed_over=[str(error)])
        except BaseException:
            file.close()
            raise


def _probe(file: InputFile, options: ReadOptions, importer: "Importer | None") -> Found | None:
    path = file.path
    if path.is_dir():
        if not is_zarr(os.fspath(path)):
            raise RainaheadError("it is a folder, but no complete Zarr store. Copy it again, or remove it.")
        from rainahead.formats.grid.zarr_store import open_zarr

        return _from_cf(file, raw_dataset(open_zarr(path), label=file.label, format="Zarr"), options)
    head = file.head()
    if not head:
        raise RainaheadError("the file is empty. Download or copy it again, or remove it.")
    if (kind := archive_kind(path, head)) and not (options.importer_options or {}).get("gzipped"):
        if file.depth >= limits.ARCHIVE_DEPTH:
            raise RainaheadError(
                f"archives are nested more than {limits.ARCHIVE_DEPTH} deep. Unpack it first."
            )
        file.archive_kind = kind
        return None
    if importer:
        return Found(importer.layers(file))
    if head.startswith(_HDF5) and b"_NCProperties" not in head and (layers := _radar_hdf5(file, options)):
        return Found(layers)
    if head.startswith((_HDF5, *_CLASSIC_NETCDF)):
        from rainahead.formats.grid.netcdf import open_netcdf

        dataset = open_netcdf(file)
        sweeps = netcdf_sweeps(file, dataset.variables, options)
        return Found(sweeps) if sweeps else _from_cf(file, dataset, options)
    if sweeps := binary_sweeps(file, head, options):
        return Found(sweeps)
    if head.startswith(_TIFF):
        from rainahead.formats.grid.geotiff import geotiff_layers

        return Found(bands) if (bands := geotiff_layers(file, options)) else _forecast(file)
    if (start := head.find(b"GRIB", 0, 100)) >= 0 and head[start + 7 : start + 8] in (b"\1", b"\2"):
        from rainahead.formats.grid.grib import grib_layers

        return Found(grib_layers(file))
    if is_radolan(head):
        return Found(radolan_layers(file, head))
    if is_esri_ascii(head):
        return Found(esri_ascii_layers(file, head, options))
    if known := what_it_is(head):
        return Found(passed_over=[f"{file.label}: it is {known}."])
    if file.name.lower().endswith((*GRID_SUFFIXES, ".zip")) and not head.startswith(b"PK"):
        is_page = head.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml"))
        page = " but a web page" if is_page else ""
        raise RainaheadError(
            f"it is not NetCDF, HDF5, GRIB, GeoTIFF or an archive{page}. Download it again, or remove it."
        )
    return _forecast(file) if is_forecast_table(path) else Found(others=[file])


def _radar_hdf5(file: InputFile, options: ReadOptions) -> list[Layer] | None:
    from rainahead.formats.grid.hdf5 import hdf5_tree
    from rainahead.formats.grid.knmi import is_knmi, knmi_layers
    from rainahead.formats.grid.odim import is_odim, odim_layers
    from rainahead.formats.polar.odim import is_polar, odim_sweeps

    root = hdf5_tree(file)
    if is_odim(root):
        return (odim_sweeps if is_polar(root) else odim_layers)(file, root, options)
    if is_knmi(root):
        return knmi_layers(file, root)
    file.close()
    return None


def _from_cf(file: InputFile, dataset: RawDataset, options: ReadOptions) -> Found:
    check_version(dataset.attrs)
    file.is_prepared = VERSION_KEY in dataset.attrs
    if is_forecast(dataset.attrs):
        return _forecast(file)
    if layers := cf_layers(dataset, options):
        return Found(layers)
    file.close()
    return Found(others=[file])


def _forecast(file: InputFile) -> Found:
    file.close()
    return Found(passed_over=[f"{file.label}: it is a forecast, not an observation. Give the observed rain."])
