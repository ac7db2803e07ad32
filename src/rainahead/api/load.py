"""`rainahead.load`"""

from rainahead.models.interface import Model
from rainahead.models.resolve import ModelLike, resolve_model


def load(name_or_folder: ModelLike) -> Model:
    """A saved model, a shipped one (lagrangian-radar, lagrangian-hourly, boosted) or a baseline."""
    return resolve_model(name_or_folder)
