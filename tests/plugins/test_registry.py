import shutil
import sys
from pathlib import Path

import pytest

import bench
from bench.plugins.registry import discover
from support.plugins import BUILT_IN, method_source, write_method

GRAPHSAGE = Path(sys.modules[BUILT_IN["graphsage"].__module__].__file__)
BROKEN = {
    "SyntaxError": "class Mine(:",
    "SystemExit: 4 (line 2)": "import sys\nsys.exit(4)",
    "No module named 'absent_package'": "import absent_package",
    "derives from bench.SeedMethod": method_source(base="object"),
    "should derive from SeedMethod": method_source(base="bench.SeedMethod.__base__"),
    "derives from bench.Params": method_source("class Params: k = 3"),
    "Params.k needs a default": method_source("class Params(bench.Params): k: int"),
    "Params.k cannot be 'x'": method_source("class Params(bench.Params): k: int = 'x'"),
    "non-annotated": method_source("class Params(bench.Params): k = 3"),
    "shared setting": method_source("class Params(bench.Params): batch_size: int = 3"),
    "Mine.requires cannot be 'dgl'": method_source("requires = 'dgl'"),
    "Mine.order cannot be '1'": method_source("order = '1'"),
    "Mine.tasks cannot be 'graph'": method_source("tasks = ('graph',)"),
    "lr=-1 is not valid": method_source("default_settings = {'lr': -1}"),
    "lower-case letters": method_source(name="my.method"),
    "two of its classes": method_source() + "\nclass Other(Mine): name = 'mine'",
    "taken by bench.methods.graphsage": method_source(name="graphsage"),
}


def test_no_built_in_is_broken():
    assert discover().broken == {}


@pytest.mark.parametrize("words", BROKEN)
def test_a_broken_plug_in_disables_only_itself(tmp_path, words):
    broken = tmp_path / "broken.py"
    broken.write_text(BROKEN[words])
    registry = discover([broken, write_method(tmp_path, name="sound")])
    assert {
        name: entry.cls for name, entry in registry.methods.items() if name != "sound"
    } == BUILT_IN
    chosen, [notice] = registry.select(["sound"], "node")
    assert [entry.cls.name for entry in chosen] == ["sound"]
    assert str(broken) in notice and words in notice
    with pytest.raises(bench.BadInput) as refusal:
        registry.select(["mine"], "node")
    assert words in str(refusal.value) and "\n" not in str(refusal.value)


@pytest.mark.parametrize("name", BUILT_IN)
def test_no_plug_in_takes_a_built_ins_name_and_neither_runs_in_the_others_place(tmp_path, name):
    plugin = write_method(tmp_path, name=name)
    registry = discover([plugin])
    assert registry.methods[name].cls is BUILT_IN[name] and str(plugin) in registry.broken
    with pytest.raises(bench.BadInput, match="another name"):
        registry.select([name], "node")


def test_a_missing_plug_in_is_bad_input(tmp_path):
    with pytest.raises(bench.BadInput, match=r"absent\.py"):
        discover([tmp_path / "absent.py"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_in_the_current_methods_folder_is_found(tmp_path, monkeypatch, encoding):
    monkeypatch.chdir(tmp_path)
    path = write_method(tmp_path / "methods")
    source = "import bench\n" + method_source("label = 'Balın'").replace("import bench", "")
    path.write_text(source, encoding, newline="\r\n")
    assert discover().methods["mine"].cls.label == "Balın"
    assert discover([Path("methods/mine.py")]).broken == {}


def test_another_projects_methods_folder_is_not_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "methods").mkdir()
    sources = {"__init__": "", "a": "import bench", "b": "class SeedMethod: pass"}
    for name, source in sources.items():
        (tmp_path / "methods" / f"{name}.py").write_text(f"open('ran', 'w').close()\n{source}")
    registry = discover()
    assert (list(registry.methods), registry.broken) == (list(BUILT_IN), {})
    assert not (tmp_path / "ran").exists()


def test_a_checkouts_methods_do_not_clash_with_the_installed_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(GRAPHSAGE.parent, "methods", ignore=shutil.ignore_patterns("__pycache__"))
    assert discover().broken == {}


def test_a_copy_dropped_among_the_built_ins_does_not_displace_its_original(tmp_path, monkeypatch):
    write_method(tmp_path, file="a_copy.py", name="graphsage")
    write_method(tmp_path, file="dropped.py", name="dropped")
    package = sys.modules["bench.methods"]
    monkeypatch.setattr(package, "__path__", [*package.__path__, str(tmp_path)])
    registry = discover()
    assert registry.methods["graphsage"].cls is BUILT_IN["graphsage"]
    assert registry.methods["dropped"].origin == "bench.methods.dropped"
    assert list(registry.broken) == ["bench.methods.a_copy"]


def test_an_edited_file_is_loaded_again_and_counts_as_other_code(tmp_path):
    first = discover([write_method(tmp_path, "order = 1")]).methods["mine"]
    before = first.source_hash()
    second = discover([write_method(tmp_path, "order = 2")]).methods["mine"]
    assert (first.cls.order, second.cls.order) == (1, 2)
    assert second.source_hash() != before


def test_a_missing_package_leaves_a_default_out_and_refuses_a_named_one(tmp_path):
    registry = discover([write_method(tmp_path, "requires = ('absent_package',)")])
    chosen, notices = registry.select(None, "node")
    assert "graphsage" in [entry.cls.name for entry in chosen]
    assert any(notice.startswith("mine is left out") for notice in notices)
    with pytest.raises(bench.BadInput, match="needs absent_package"):
        registry.select(["mine"], "node")
