"""The options of `read` that concern grids. This module stays light: --help imports it."""

from rainahead.data.options import Options


class GridOptions(Options):
    pass
