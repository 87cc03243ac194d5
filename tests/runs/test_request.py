"""What a `--config` file says besides settings."""

import pytest

import bench
from bench.runs.request import Request
from support.campaigns import QUICK


@pytest.mark.parametrize("text", ["[sgc, labor]", "sgc, labor", "\n- sgc\n- labor"])
def test_methods_are_a_list_or_joined_by_commas(tmp_path, text):
    (tmp_path / "c.yaml").write_text(f"hidden: 8\nmethods: {text}\n")
    user = Request.read(config=tmp_path / "c.yaml")
    assert (user.methods, user.fixed) == (["sgc", "labor"], {"hidden": "8"})


@pytest.mark.parametrize("text", ["[]", "[sgc, [labor]]", "[sgc, ~]"])
def test_methods_that_are_not_names_are_refused(tmp_path, text):
    (tmp_path / "c.yaml").write_text(f"methods: {text}\n")
    with pytest.raises(bench.BadInput, match=r"`methods` in .*c\.yaml"):
        Request.read(config=tmp_path / "c.yaml")


def test_the_files_methods_run_unless_others_are_given(tmp_path):
    (tmp_path / "c.yaml").write_text("methods: [sgc]\n")
    options = {"config": tmp_path / "c.yaml", "seeds": 1, "threads": 1, "out": tmp_path / "out"}
    assert list(bench.run(settings=QUICK, **options)["method"]) == ["sgc"]
    assert list(bench.run(methods=["labor"], settings=QUICK, **options)["method"]) == ["labor"]
