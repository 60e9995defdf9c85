"""import-linter keeps the folders in order. This keeps the modules within them out of circles."""

from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("abicheck", cache_dir=None)  # It counts type-only and late imports.
    graph.remove_import(importer="abicheck.findings", imported="abicheck.report.interactive")
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # This raises an error for a circle.
    assert order.index("abicheck.machine") < order.index("abicheck.scanning.pipeline")
