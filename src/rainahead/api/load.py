"""`rainahead.load`"""

from rainahead.models.interface import Model
from rainahead.models.resolve import ModelLike, resolve_model


def load(name_or_folder: ModelLike) -> Model:
    """Open a model.

    Args:
        name_or_folder: The folder that `train` wrote, a shipped model (lagrangian-radar, lagrangian-hourly,
            boosted) or a baseline (extrapolation, persistence). A model of your own class opens once that
            class is imported, or as "module:Class@folder".

    Returns:
        The model. Its `needs` say which data it takes, and its `provenance` how it was trained.

    Examples:
        >>> rainahead.load("boosted").needs.kind
        'station'
    """
    return resolve_model(name_or_folder)
