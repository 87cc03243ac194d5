"""Features as people hold them, and the memory that batches are read into."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import torch

import bench
from bench.loaders.tables import RowReader
from support.plugins import needs

Data = needs("torch_geometric.data").Data
from bench.pyg import NeighborLoader  # noqa: E402

RNG = np.random.default_rng(0)
X = (RNG.random((3000, 40)) * (RNG.random((3000, 40)) < 0.3)).astype(np.float32)
EDGES = torch.from_numpy(RNG.integers(3000, size=(2, 20_000)))


def mapped(array, folder):
    np.save(folder / "table.npy", array)
    return np.load(folder / "table.npy", mmap_mode="r")


FORMS = {
    "float32": lambda _: torch.tensor(X),
    "bfloat16": lambda _: torch.tensor(X).bfloat16(),
    "columns": lambda _: torch.tensor(np.hstack([X, X]))[:, :40],
    "numpy": lambda _: X.astype(np.float64),
    "big-endian": lambda _: X.astype(">f4"),
    "bool": lambda _: X > 0.5,
    "mapped": lambda folder: mapped(X.astype(np.float16), folder),
    "mapped by column": lambda folder: mapped(np.asfortranarray(X), folder),
    "scipy csr": lambda _: scipy.sparse.csr_matrix(X),
    "scipy coo": lambda _: scipy.sparse.coo_array(X),
    "torch csr": lambda _: torch.tensor(X).to_sparse_csr(),
    "torch coo": lambda _: torch.tensor(X).half().to_sparse(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_batch_has_the_rows_in_the_tables_type(form, tmp_path):
    needs("dgl")
    table = FORMS[form](tmp_path)
    due = table.toarray() if scipy.sparse.issparse(table) else table
    due = due.to_dense() if torch.is_tensor(due) else torch.tensor(due.astype(due.dtype.name))
    data = Data(table, EDGES, y=np.arange(3000))
    for batch in NeighborLoader(data, [5, 5], batch_size=1000):
        torch.testing.assert_close(batch.x, due[batch.n_id], rtol=0, atol=0)
        assert torch.equal(batch.y, batch.n_id)
    inputs, _, blocks = next(iter(bench.Loader(data, "labor", format="dgl")))
    torch.testing.assert_close(blocks[0].srcdata["feat"], due[inputs], rtol=0, atol=0)
    for graph in (data, {"edges": EDGES, "features": table}):
        batch = next(iter(bench.Loader(graph)))
        assert torch.equal(batch.features, due[batch.sampled.blocks[0].sources].float())


@pytest.mark.parametrize("format", ["bench", "pyg"])
@pytest.mark.parametrize("is_sparse", [True, False])
def test_no_more_than_a_batchs_rows_are_read_or_made_dense(format, is_sparse, tmp_path):
    shape = 3000, 20_000  # 120 MB in half precision
    table = scipy.sparse.eye_array(*shape, dtype=np.float32).tocsr()
    if not is_sparse:
        table = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float16, shape)

    def peak(graph):
        tracemalloc.start()
        next(iter(bench.Loader(graph, fanouts=(2, 2), batch_size=4, format=format)))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    for graph in (Data(table, EDGES), {"edges": EDGES, "features": table}):
        assert min(peak(graph), peak(graph)) < 12e6  # the first may compile


def test_memory_is_reused_only_when_nothing_refers_to_it():
    reader, ids = RowReader(2), np.arange(2000)
    first = reader.rows("x", X, ids)
    address, kept = first.data_ptr(), first[5].numpy()[3:]
    del first
    second = reader.rows("x", X, ids + 1)
    assert second.data_ptr() != address and np.array_equal(kept, X[5, 3:])
    del kept
    assert reader.rows("x", X, ids + 2).data_ptr() == address
    assert len(pickle.dumps(second)) < second.nbytes + 1000


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_that_are_kept_stay_right_while_others_are_freed(workers):
    loader = NeighborLoader(
        Data(torch.tensor(X), EDGES), [5, 5], batch_size=200, num_workers=workers
    )
    kept = [(batch.x[10:], batch.n_id[10:]) for i, batch in enumerate(loader) if i % 3 == 0]
    list(loader)
    assert all(np.array_equal(x, X[ids]) for x, ids in kept) and kept[0][0].nbytes > 1 << 17


def test_learned_features_get_their_gradient_and_text_is_passed_on():
    table, names = torch.nn.Parameter(torch.tensor(X)), [f"n{i}" for i in range(3000)]
    data = Data(table, EDGES, names=names, words=np.array(names))
    batch = next(iter(NeighborLoader(data, [3], batch_size=5)))
    batch.x.sum().backward()
    assert table.grad.any(dim=1).nonzero().ravel().tolist() == sorted(batch.n_id.tolist())
    assert batch.names == batch.words.tolist() == [f"n{i}" for i in batch.n_id.tolist()]
