"""One small graph in every format, and a file server on loopback."""

import json
import re
import shlex
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import scipy.sparse
import yaml

from bench.config.overrides import parse_assignments
from bench.data.cache import open_dataset
from bench.data.load import load_dataset
from bench.data.read_keys import ReadKeys, take_read_keys
from bench.errors import BadInput

# Node 6 has no edge.
EDGES = np.array([(0, 1), (0, 2), (1, 2), (2, 3), (3, 4), (4, 5)])
FEATURES = np.arange(14).reshape(7, 2) / 4
LABELS = np.array([0, 0, 1, 1, 2, 2, 0])
SPLIT = {"train": [0, 2, 4], "valid": [1, 6], "test": [3, 5]}
ROLES = np.array([1, 2, 1, 3, 1, 3, 2])
ADJACENCY = scipy.sparse.coo_matrix((np.ones(12), np.vstack([EDGES, EDGES[:, ::-1]]).T), (7, 7))

EDGES_CSV = "source,target\n" + "".join(f"{u},{v}\n" for u, v in EDGES)
NODES_CSV = "id,label,split,f0,f1\n" + "".join(
    f"{node},{LABELS[node]},{list(SPLIT)[ROLES[node] - 1]},{a},{b}\n"
    for node, (a, b) in enumerate(FEATURES)
)


def load(source, /, data_root=None, offline=True, **keys):
    """Every line that a refusal or a note suggests is followed too, and must give a graph."""

    def follow(message):
        for line in advice_in(message):
            load_dataset(source, data_root, offline, keys=ReadKeys(**keys | line))

    try:
        dataset = open_dataset(
            load_dataset(source, data_root, offline, keys=ReadKeys(**keys)).folder
        )
    except BadInput as refusal:
        follow(str(refusal))
        raise
    for note in dataset.notes:
        follow(note)
    return dataset


def advice_in(message):
    """The keys of each run of flags, as a shell and the command line would take them."""
    runs = re.findall(r"(?: ?--set (?:'[^']*'|\"'\"|[^\s'])+)+", message)
    return [
        take_read_keys(parse_assignments(shlex.split(run)[1::2])).model_dump(exclude_unset=True)
        for run in runs
    ]


def edges_of(dataset):
    rows = np.repeat(np.arange(dataset.num_nodes), np.diff(dataset.indptr))
    return [[u, v] for u, v in zip(rows, dataset.indices, strict=True) if u < v]


def assert_is_the_graph(dataset):
    assert edges_of(dataset) == EDGES.tolist()
    assert dataset.features.tolist() == FEATURES.tolist()
    assert dataset.labels.tolist() == LABELS.tolist()
    (split,) = dataset.node_splits.values()
    assert {part: nodes.tolist() for part, nodes in split._asdict().items()} == SPLIT


def write_tables(folder, edges=EDGES_CSV, nodes=NODES_CSV):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in (("edges.csv", edges), ("nodes.csv", nodes)):
        if text is not None:
            (folder / name).write_bytes(text.encode())
    return folder


def write_reddit(folder):
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "reddit_data.npz", feature=FEATURES, label=LABELS, node_types=ROLES)
    scipy.sparse.save_npz(folder / "reddit_graph.npz", ADJACENCY)
    return folder


def write_graphsaint(folder, labels=LABELS):
    folder.mkdir(parents=True, exist_ok=True)
    scipy.sparse.save_npz(folder / "adj_full.npz", ADJACENCY.tocsr())
    np.save(folder / "feats.npy", FEATURES)
    backwards = {str(node): labels[node].tolist() for node in range(6, -1, -1)}
    (folder / "class_map.json").write_text(json.dumps(backwards))
    (folder / "role.json").write_text(json.dumps({k[:2]: nodes for k, nodes in SPLIT.items()}))
    return folder


def write_gzipped(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, fmt="%g", delimiter=",")


def write_ogb(folder, labelled=True):
    tables = {"edge": EDGES, "num-node-list": [7], "num-edge-list": [6], "node-feat": FEATURES}
    for name, rows in tables.items():
        write_gzipped(folder / "raw" / f"{name}.csv.gz", rows)
    if labelled:
        write_gzipped(folder / "raw" / "node-label.csv.gz", LABELS)
        for part, nodes in SPLIT.items():
            write_gzipped(folder / "split" / "time" / f"{part}.csv.gz", nodes)
    return folder


def zipped(folder):
    """The bytes of an archive of what `folder` holds."""
    shutil.make_archive(folder, "zip", folder)
    return folder.with_suffix(".zip").read_bytes()


def write_card(path, **fields):
    path.write_text(yaml.safe_dump({"name": "small", "description": "A small graph"} | fields))
    return path


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.lstrip("/")
        self.server.requests.append(name)
        if name not in self.server.files:
            self.send_error(404)
            return
        body = self.server.files[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body) + self.server.promise_extra))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def file_server():
    """Serves `.files`, a dict of bytes, under `.url`, and lists `.requests`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.requests, server.promise_extra = {}, [], 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
