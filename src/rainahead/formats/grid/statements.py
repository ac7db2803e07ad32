"""What the options say of the rain, held against what its files state."""

from dataclasses import replace

from rainahead.data.units import rain_units, require_rain_units
from rainahead.formats.grid.layer import Layer
from rainahead.formats.options import ReadOptions
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import format_duration


def with_options(rain: Layer, options: ReadOptions, notes: list[str]) -> Layer:
    """The layer with the units, interval and stamps that were given. A contradiction needs `override`."""
    if not (options.units or options.interval or options.stamps):
        return rain
    given = require_rain_units(options.units) if options.units else None
    own = rain_units(rain.units or "")
    interval = options.interval or (given.period if given else None)
    own_interval = rain.stated_interval
    conflicts = {}
    if given and own and not given.agrees_with(own):
        conflicts["units"] = f"{rain.name} is in {rain.units}"
    # ERA5's NetCDF files do not state their hour.
    if interval and own_interval and interval != own_interval and rain.running_totals is not None:
        name = "interval" if options.interval else "units"
        conflicts[name] = f"each value of {rain.name} covers {format_duration(own_interval)}"
    if options.stamps and rain.stamps not in (None, options.stamps):
        conflicts["stamps"] = f"its stamps mark the {rain.stamps}"
    for name, statement in conflicts.items():
        if name not in options.override:
            raise RainaheadError(
                f"{rain.label} contradicts --{name}: {statement}. "
                f'Leave that option out, or add --override "{name}" if the file is wrong.'
            )
        notes.append(f"Followed --{name}, although {statement}.")
    return replace(
        rain,
        units=options.units or rain.units,
        interval=interval or own_interval,
        stamps=options.stamps or rain.stamps,
    )
