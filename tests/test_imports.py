from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions count too. `lint-imports` checks only the order of the folders."""
    graph = grimp.build_graph("rainahead", exclude_type_checking_imports=True, cache_dir=None)
    assert graph.direct_import_exists(
        importer="rainahead.api.write", imported="rainahead.formats.writers.zarr"
    )
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" is imported by ".join(error.args[1]))
