"""The options of `read` that concern stations. This module stays light: --help imports it."""

from rainahead.data.options import Options


class StationOptions(Options):
    pass
