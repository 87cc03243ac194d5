import hashlib
import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from bench.cli.tools import fetch
from bench.data import download, memory, obtain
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
    monkeypatch.setattr(download, "_RETRY", download._RETRY.new(backoff_factor=0))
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
    fetch([str(card)], data_root=root)
    (line,) = capsys.readouterr().out.splitlines()
    assert line.endswith(f"ready in {root / 'small'}")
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
        (lambda server, body: server.files.update({"small.zip": b"<html>"}), "a web page"),
    ],
)
def test_a_failed_download_is_not_installed_and_can_be_repeated(
    server, root, make_card, spoil, cause
):
    body = server.files["small.zip"]
    spoil(server, body)
    with pytest.raises(BadInput, match=cause) as refusal:
        load(make_card(), root, offline=False)
    assert f"{server.url}/small.zip in the folder {root / 'small'}" in str(refusal.value)
    assert not (root / "small").exists()
    server.files["small.zip"], server.promise_extra = body, 0
    assert_is_the_graph(load(make_card(), root, offline=False))
    assert kept(root) == ["small"]


def test_a_file_with_the_wrong_hash_is_set_aside_and_fetched_anew(server, root, make_card):
    body = server.files["small.zip"]
    card = make_card(sha256=hashlib.sha256(body).hexdigest())
    server.files["small.zip"] = body + b"x"
    for _ in range(2):
        with pytest.raises(BadInput, match=r"SHA-256.*small\.zip\.rejected"):
            load(card, root, offline=False)
    assert (root / ".small.partial" / "small.zip.rejected").read_bytes() == body + b"x"
    server.files["small.zip"] = body
    assert_is_the_graph(load(card, root, offline=False))


@pytest.mark.parametrize("differs", [False, True])
def test_a_reported_hash_only_warns(server, root, make_card, capsys, differs):
    reported = hashlib.sha256(server.files["small.zip"] + (b"x" if differs else b"")).hexdigest()
    assert_is_the_graph(load(make_card(reported_sha256=reported), root, offline=False))
    assert ("others report" in capsys.readouterr().err) == differs


def test_a_download_that_fails_its_counts_is_kept_for_a_corrected_card(server, root, make_card):
    archive, stamps = root / ".small.partial" / "small.zip", set()
    for _ in range(2):
        with pytest.raises(BadInput, match=r"nodes 7 instead of 8.*correct the card") as refusal:
            load(make_card(nodes=8), root, offline=False)
        stamps.add(archive.stat().st_mtime_ns)
    assert f"kept in {archive.parent}" in str(refusal.value)
    assert (len(stamps), kept(root)) == (1, [".small.partial"])
    assert_is_the_graph(load(make_card(), root, offline=True))


def test_a_kept_download_gives_way_when_the_server_has_another(server, root, make_card, tmp_path):
    body = server.files["small.zip"]
    server.files["small.zip"] = zipped(write_graphsaint(tmp_path / "other"))
    with pytest.raises(BadInput, match="the download lacks"):
        load(make_card(), root, offline=False)
    server.files["small.zip"] = body
    assert_is_the_graph(load(make_card(), root, offline=False))


def test_an_archive_that_the_disk_cannot_hold_is_refused_and_kept(
    server, root, make_card, monkeypatch
):
    archive = io.BytesIO(server.files["small.zip"])
    with zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED) as members:
        members.writestr("zeros", bytes(10**6))
    server.files["small.zip"] = archive.getvalue()
    with monkeypatch.context() as patch, pytest.raises(BadInput, match="more than the disk has"):
        patch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=10**5))
        load(make_card(), root, offline=False)
    assert_is_the_graph(load(make_card(), root, offline=True))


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


@pytest.fixture
def loose_card(server, tmp_path):
    paths = sorted(write_graphsaint(tmp_path / "up").iterdir())
    server.files = {path.name: path.read_bytes() for path in paths}
    sources = [{"file": name, "url": f"{server.url}/{name}"} for name in server.files]
    return write_card(tmp_path / "small.yaml", format="graphsaint", downloads=sources)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda body: b"<html>Quota exceeded</html>", r"feats\.npy failed.*quota"),
        (lambda body: bytes(len(body)), r"feats\.npy"),
    ],
)
def test_of_several_files_only_the_bad_one_is_fetched_again(server, root, loose_card, spoil, cause):
    files = server.files
    server.files = files | {"feats.npy": spoil(files["feats.npy"])}
    with pytest.raises(BadInput, match=cause):
        load(loose_card, root, offline=False)
    # The same size, so it would be read if it were fetched again.
    server.files = files | {"adj_full.npz": bytes(len(files["adj_full.npz"]))}
    assert_is_the_graph(load(loose_card, root, offline=False))


def test_a_file_saved_by_hand_joins_those_that_were_fetched(server, root, loose_card):
    body, server.files["role.json"] = server.files["role.json"], b"<html>Quota exceeded</html>"
    with pytest.raises(BadInput) as refusal:
        load(loose_card, root, offline=False)
    assert f"save {server.url}/role.json in the folder {root / 'small'}" in str(refusal.value)
    assert list(root.rglob("role.json*")) == []
    (root / "small").mkdir()
    (root / "small" / "role.json").write_bytes(body)
    assert_is_the_graph(load(loose_card, root, offline=True))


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
        fetch([str(make_card())], data_root=root)
    assert kept(root) == ["small"]
