"""One graph as PyG or DGL saved it. No code in the file is run."""

from pathlib import Path
from typing import Any

from bench.data.assemble import with_roles
from bench.data.dataset import Dataset, Role
from bench.data.file_kinds import DGL, kind_of
from bench.data.readers.library_graphs import OF_DGL_EDGES, OF_NODES, OF_PYG_EDGES
from bench.data.readers.objects import read_object
from bench.data.readers.pickles import read_torch_file
from bench.errors import BadInput, describe, install_command, reading, shorten

_PYG_CLASSES = {
    "data": ("Data", "DataTensorAttr", "DataEdgeAttr"),
    "hetero_data": ("HeteroData",),
    "storage": ("BaseStorage", "GlobalStorage", "NodeStorage", "EdgeStorage"),
    "feature_store": ("TensorAttr",),
    "graph_store": ("EdgeAttr",),
}
_OF_PYG = {
    "edges": ("edge_index",),
    "labelled pairs": ("edge_label_index",),
    "count": ("num_nodes",),
}


class _Store(dict[Any, Any]):
    """A dict whose keys are also attributes, which stands in for one of PyG's stores."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def read(paths: dict[str, Path]) -> Dataset:
    path = paths["graph"]
    graph, stores = _read_dgl(path) if kind_of(path) == DGL else _read_pyg(path)
    try:
        with reading(path):
            dataset = read_object(graph)[1]
    except BadInput as error:
        raise error if str(path) in str(error) else type(error)(f"{path}: {error}") from None
    roles: dict[str, list[str]] = {}
    for owner, store, aliases in stores:
        used = {
            next((n for n in names if n in store), None): role for role, names in aliases.items()
        }
        for name in store:
            roles.setdefault(used.get(name, "ignored"), []).append(f"{owner}{shorten(name)}")
    return with_roles(dataset, *(Role(path.name, role, ", ".join(roles[role])) for role in roles))


def _read_dgl(path: Path) -> tuple[Any, list[Any]]:
    """The file's graph, and each of its stores as (prefix for names, arrays, aliases)."""
    try:
        import dgl
    except Exception as error:  # a binary for another torch raises OSError
        raise BadInput(
            f"{path} is {DGL}, and DGL cannot be imported ({shorten(describe(error), 80)}); "
            f"run {install_command('yoso-bench[dgl]')}"
        ) from None
    with reading(f"{path} as {DGL}"):
        graph = _only(path, dgl.load_graphs(str(path))[0])
    is_typed = not graph.is_homogeneous
    nodes = [
        (f"{name}." if is_typed else "", graph.nodes[name].data, OF_NODES) for name in graph.ntypes
    ]
    of_edges = OF_DGL_EDGES | {
        f"{part} edges": OF_NODES[part] for part in ("train", "valid", "test")
    }
    edges = [
        (f"{key[1]}." if is_typed else "edges' ", graph.edges[key].data, of_edges)
        for key in graph.canonical_etypes
    ]
    return graph, nodes + edges


def _read_pyg(path: Path) -> tuple[Any, list[Any]]:
    """The file's graph and its stores, as `_read_dgl` gives them. PyG is not imported."""
    names = (
        f"torch_geometric.data.{m}.{c}" for m, classes in _PYG_CLASSES.items() for c in classes
    )
    # An empty class for each, which only holds the attributes. Once imported, PyG allows its own.
    saved = read_torch_file(path, {name: type("Inert", (), {}) for name in names})
    if isinstance(saved, tuple) and len(saved) in (2, 3) and isinstance(saved[1], dict | None):
        saved, slices = saved[:2]  # a PyG dataset: its slices mark where each graph begins
        while isinstance(slices, dict) and slices:
            slices = next(iter(slices.values()))
        _only(path, [None] if slices is None or len(slices) == 0 else slices[1:])
    elif isinstance(saved, list | tuple):
        saved = _only(path, saved)
    content, aliases = _content(saved), _OF_PYG | OF_NODES | OF_PYG_EDGES
    if "edge_index" in content:
        return content, [("", content, aliases)]
    stores = {key: _content(store) for key, store in content.items() if key != "_global_store"}
    relations = [key for key in stores if isinstance(key, tuple)]
    if not relations:
        held = shorten(", ".join(map(str, content)) or type(saved).__name__, 80)
        raise BadInput(f"{path} is a file of torch.save that holds {held}, and no edge_index")
    types = [key for key in stores if key not in relations]
    graph = _Store(stores, metadata=None, node_types=types, edge_types=relations)
    return graph, [(f"{key if key in types else key[1]}.", stores[key], aliases) for key in stores]


def _content(saved: Any) -> _Store:
    """A graph's arrays, or its stores by their type. PyG 1 kept the arrays as plain attributes."""
    held = saved if isinstance(saved, dict) else getattr(saved, "__dict__", {})
    for key in held.keys() & {"_store", "_mapping"}:
        return _content(held[key])
    if "_node_store_dict" in held:
        held = held["_node_store_dict"] | held["_edge_store_dict"]
    return _Store({key: value for key, value in held.items() if value is not None})


def _only(path: Path, graphs: Any) -> Any:
    if len(graphs) != 1:
        raise BadInput(f"{path} holds {len(graphs):,} graphs; save the one that you mean alone")
    return graphs[0]
