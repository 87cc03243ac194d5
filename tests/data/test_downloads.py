import hashlib
import io
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from bench.cli.commands import fetch
from bench.data import memory, obtain
from bench.data.load import load_dataset
from bench.errors import BadInput
from support.data import (
    assert_is_the_graph,
    file_server,
    load,
    write_card,
    write_graphsaint,
    write_ogb,
    zipped,
)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("YOSO_BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with file_server() as server:
        server.files["small.zip"] = zipped(write_ogb(tmp_path / "upstream" / "inner").parent)
        yield server


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


@pytest.fixture
def make_card(tmp_path, server):
    def make(nodes=7, **download):
        source = {"file": "small.zip", "url": f"{server.url}/small.zip"} | download
        path = tmp_path / "small.yaml"
        return write_card(path, format="ogb", downloads=[source], counts={"nodes": nodes})

    return make


def kept(root):
    return [path.name for path in root.iterdir() if path.suffix != ".lock"]


def test_fetch_once_and_then_work_offline(server, root, make_card, capsys):
    card = make_card(sha256=hashlib.sha256(server.files["small.zip"]).hexdigest())
    fetch.command([str(card)], root)
    assert capsys.readouterr().out == f"small is ready in {root / 'small'}\n"
    assert_is_the_graph(load(card, root, offline=True))
    assert (server.requests, kept(root)) == (["small.zip"], ["small"])


def test_offline_names_the_address_and_the_folder_and_both_work(server, root, make_card):
    with pytest.raises(BadInput) as refusal:
        load(make_card(), root, offline=True)
    assert f"{server.url}/small.zip in the folder {root / 'small'}" in str(refusal.value)
    (root / "small").mkdir(parents=True)
    (root / "small" / "small.zip").write_bytes(server.files["small.zip"])
    assert_is_the_graph(load(make_card(), root, offline=True))
    assert (root / "small" / "small.zip").exists()
    assert server.requests == []


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda server, body: server.files.clear(), "404"),
        (lambda server, body: setattr(server, "promise_extra", 9), "small.zip failed"),
        (lambda server, body: server.files.update({"small.zip": body[:-40]}), "cut or corrupt"),
        (lambda server, body: server.files.update({"small.zip": b"<html>"}), "cut or corrupt"),
    ],
)
def test_a_failed_download_leaves_nothing_and_can_be_repeated(
    server, root, make_card, spoil, cause
):
    body = server.files["small.zip"]
    spoil(server, body)
    with pytest.raises(BadInput, match=cause) as refusal:
        load(make_card(), root, offline=False)
    assert f"{server.url}/small.zip in the folder {root / 'small'}" in str(refusal.value)
    assert kept(root) == []
    server.files["small.zip"], server.promise_extra = body, 0
    assert_is_the_graph(load(make_card(), root, offline=False))


@pytest.mark.parametrize(
    ("fields", "cause"), [({"sha256": "0" * 64}, "SHA-256"), ({"nodes": 8}, "nodes 7 instead of 8")]
)
def test_a_download_that_is_not_the_cards_is_not_kept(root, make_card, fields, cause):
    with pytest.raises(BadInput, match=cause):
        load(make_card(**fields), root, offline=False)
    assert kept(root) == []


@pytest.mark.parametrize("member", ["../../escaped", "..\\escaped", "{tmp}/escaped"])
def test_a_member_that_points_outside_is_refused(server, root, make_card, tmp_path, member):
    archive = io.BytesIO(server.files["small.zip"])
    with zipfile.ZipFile(archive, "a") as members:
        members.writestr(zipfile.ZipInfo(member.format(tmp=tmp_path)), "text")
    server.files["small.zip"] = archive.getvalue()
    with pytest.raises(BadInput, match="points outside"):
        load(make_card(), root, offline=False)
    assert list(tmp_path.rglob("*escaped")) == []


def test_a_corrupt_archive_of_the_users_is_named_and_kept(root, make_card):
    (root / "small").mkdir(parents=True)
    (root / "small" / "small.zip").write_bytes(b"PK")
    with pytest.raises(BadInput, match=r"small/small\.zip is cut or corrupt"):
        load(make_card(), root, offline=True)
    assert kept(root / "small") == ["small.zip"]


def test_loose_files_and_a_web_page_in_place_of_one(server, root, tmp_path):
    files = {path.name: path.read_bytes() for path in write_graphsaint(tmp_path / "up").iterdir()}
    sources = [{"file": name, "url": f"{server.url}/{name}"} for name in files]
    card = write_card(tmp_path / "small.yaml", format="graphsaint", downloads=sources)
    server.files = files | {"feats.npy": b"<html>Quota exceeded</html>"}
    with pytest.raises(BadInput, match=r"cannot read .*feats\.npy"):
        load(card, root, offline=False)
    server.files = files
    assert_is_the_graph(load(card, root, offline=False))


def test_files_put_in_place_by_hand_are_not_used_until_all_are_there(server, root, tmp_path):
    (write_graphsaint(root / "small") / "feats.npy").unlink()
    sources = [{"file": "feats.npy", "url": f"{server.url}/feats.npy"}]
    card = write_card(
        tmp_path / "small.yaml", format="graphsaint", downloads=sources, counts={"features": 2}
    )
    with pytest.raises(BadInput, match=f"lacks feats.npy.*{server.url}/feats.npy"):
        load(card, root, offline=True)


def test_jobs_that_share_a_folder_download_once(server, root, make_card):
    card = make_card()
    with ThreadPoolExecutor(3) as pool:
        folders = set(pool.map(lambda _: load_dataset(card, root).folder, range(3)))
    assert (len(folders), server.requests) == (1, ["small.zip"])


def test_a_read_only_data_root_sends_the_download_to_the_cache(root, make_card, monkeypatch):
    monkeypatch.setattr(obtain.os, "access", lambda *_: False)  # chmod does not bind root
    assert_is_the_graph(load(make_card(), root, offline=False))
    assert_is_the_graph(load(make_card(), root, offline=True))
    assert not root.exists()


def test_a_small_machine_refuses_before_the_download_but_can_fetch(
    server, root, make_card, monkeypatch
):
    monkeypatch.setattr(memory, "machine_bytes", lambda: 100)
    with pytest.raises(memory.TooLarge):
        load(make_card(), root, offline=False)
    assert server.requests == []
    with pytest.raises(memory.TooLarge):
        fetch.command([str(make_card())], root)
    assert kept(root) == ["small"]
