import pytest

import bench
from bench.config.overrides import parse_assignments, parse_sweeps, read_config
from bench.config.resolve import resolve_method
from bench.config.yaml_text import MAX_BYTES, as_line, parse_yaml
from bench.data.cards import read_card
from bench.runs.request import Request


@pytest.fixture
def resolve(tmp_path):
    def resolve(text, method="yoso"):
        (tmp_path / "c.yaml").write_text(text)
        request = Request.read("demo", [method], config=tmp_path / "c.yaml")
        return resolve_method(method, request.registry.methods[method].cls.Params, request.layers)

    return resolve


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("yoso:\n  measurements: 64\nlr: 0.1\nyoso:\n  rank: 8", "line 4: the key 'yoso'.*line 1"),
        ("a:\n- b:\n    c: 1\n    'c': 1", "line 4: the key 'c' is repeated; line 3"),
        ("yoso: {rank: 8}\nyoso.rank: 4", "line 2: the key 'yoso.rank'"),
        ("settings:\n  yoso.rank: 4\n  yoso: {rank: 8}", "line 3: the key 'yoso.rank'"),
        ("a: &a {x: 1}\nb:\n  <<: *a\n  <<: *a", "line 4: the key '<<'"),
        ("a: {<<: 3}", "takes a section"),
        ("[a]: 1", "a key should be a name"),
        ("a:\n\tb: 1", r"not valid YAML.*\(line 2\)"),
        ("a:\xa01\nb: 2", "no-break spaces"),
        (r'a: "\UFFFFFFFF"', "not valid YAML"),
        ("a: caf\xe9".encode("latin-1"), "UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_line(text, message):
    with pytest.raises(bench.BadInput, match=message):
        parse_yaml(text, "c.yaml")


def test_only_plain_nulls_lose_their_text():
    text = "a: [007, no, 1e3, 1:30, 2024-01-02, 'null', '', none, ~, null, NULL]\nb:\nnull: <<"
    assert parse_yaml(text, "") == {
        "a": ["007", "no", "1e3", "1:30", "2024-01-02", "null", "", "none", None, None, None],
        "b": None,
        "null": "<<",
    }


def test_own_keys_win_over_merged_ones_and_the_first_merged_over_the_next():
    text = "a: &a {x: 1, y: 1}\nb: &b {<<: *a, y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}"
    assert parse_yaml(text, "")["c"] == {"x": "3", "y": "1", "z": "2"}


@pytest.mark.parametrize(
    ("text", "key", "value"),
    [
        ("batch_size: ~", "batch_size", None),
        ("batch_size: 8\nyoso:\n  batch_size:", "batch_size", None),
        ("graphsage: &o\n  lr: 0.1\nyoso:\n  <<: *o", "lr", 0.1),
        ("yoso:\nslurm:\nepochs: 5", "epochs", 5),
        ("precompute: false", "precompute", "off"),
        ("precompute: No", "precompute", "off"),
        ("yoso: {precompute: True}", "precompute", "on"),
        ("residual: on", "residual", True),
        ("---\n# nothing yet", "epochs", 50),
    ],
)
def test_a_configuration_is_read_as_yaml_means_it(resolve, text, key, value):
    assert getattr(resolve(text)[0], key) == value


def test_an_empty_section_does_not_make_the_settings_the_users(resolve):
    assert resolve("yoso:")[2] == "default"


@pytest.mark.parametrize(
    ("text", "message"),
    [("yosso:", "unknown setting 'yosso'"), ("epochs:", "epochs has no value")],
)
def test_an_empty_value_that_can_mean_nothing_is_refused(resolve, text, message):
    with pytest.raises(bench.BadInput, match=message):
        resolve(text)


def bomb(item):
    levels = (f"a{n + 1}: &a{n + 1} {item.replace('@', f'*a{n}')}" for n in range(12))
    return "\n".join(["a0: &a0 {x: x}", *levels])


TOO_LARGE = {
    "aliases": (bomb("[@, @, @, @, @, @]"), "20,000 values"),
    "merges": (bomb("{<<: [@, @, @, @, @, @]}"), "20,000 values"),
    "a long text aliased": (f"a: &a {'x' * 10_000}\nb: [{'*a,' * 200}]", "1 MB"),
    "an alias of itself": ("a: &a [*a]", "32 deep"),
    "brackets": ("a: " + "[" * 5000 + "]" * 5000, "32 deep"),
    "dashes": ("- " * 5000, "32 deep"),
    "a long key": ("k" * 201 + ": 1", "200 characters"),
    "a long file": ("#" * (MAX_BYTES + 1), "1 MB"),
}


@pytest.mark.parametrize("name", TOO_LARGE)
@pytest.mark.parametrize("read", [read_config, read_card])
def test_the_limits(tmp_path, read, name):
    text, limit = TOO_LARGE[name]
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(bench.BadInput, match=f"{limit}.*the limit"):
        read(tmp_path / "c.yaml")


@pytest.mark.parametrize(
    "text", ["epochs: @", "norm: @", "model: @", "metric: @", "lr: [@]", "lr: *@", "slurm.time: @"]
)
def test_a_long_value_is_cut_in_the_message(resolve, text):
    with pytest.raises(bench.BadInput) as refusal:
        resolve(text.replace("@", "x" * 5000))
    assert "x" * 60 not in str(refusal.value)


def test_the_last_of_a_repeated_option_counts(capsys):
    assert parse_assignments(["lr=1", "lr=2"]) == {"lr": "2"}
    assert parse_sweeps(["lr=1,2", "lr=3,4"]) == {"lr": ["3", "4"]}
    assert "--sweep lr is given again" in capsys.readouterr().err


def test_tune_writes_a_null_that_is_read_back():
    assert as_line("yoso", {"rank": None, "lr": 0.1}) == "yoso: {lr: 0.1, rank: null}"


def test_a_card_may_have_empty_sections(tmp_path):
    text = "name: a\ndescription: b\nformat: tables\nmetric: ~\ncounts:\nrecipes:\n  node:\n"
    (tmp_path / "c.yaml").write_text(text)
    card = read_card(tmp_path / "c.yaml")
    assert (card.metric, card.counts.nodes, card.recipes["node"].settings) == (None, None, {})
