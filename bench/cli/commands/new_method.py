"""`yoso-bench new-method`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from bench.errors import BadInput


def command(name: Annotated[str, Argument(metavar="NAME", help="Such as my-sampler.")]) -> None:
    """Write NAME.py, a short working sampler to start from."""
    from importlib.resources import files
    from importlib.util import find_spec

    from jinja2 import Template

    from bench.plugins.declaration import NAME, NAME_RULE
    from bench.plugins.registry import discover

    if not NAME.fullmatch(name):
        raise BadInput(f"{name!r} cannot name a method; use {NAME_RULE}")
    path = Path(f"{name.replace('-', '_')}.py")
    if path.exists():
        raise BadInput(f"{path} exists already and is left as it is; choose another name")
    for taken, entry in discover().methods.items():
        if taken.replace("-", "_") == path.stem:
            raise BadInput(f"the name {taken!r} is taken by {entry.origin}; choose another")
    if find_spec(path.stem) or find_spec(f"bench.methods.{path.stem}"):
        raise BadInput(f"{path} would hide the module {path.stem}; choose another name")

    template = files("bench.plugins").joinpath("new_method.py.jinja").read_text("utf-8")
    title = f"{path.stem.title().replace('_', '')}Method"
    text = Template(template, keep_trailing_newline=True).render(name=name, file=path, title=title)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror}") from None
    print(f"Wrote {path}. Edit `sample_layer`, then:")
    print(f"  yoso-bench check {path}")
    print(f"  yoso-bench run --plugin {path} --methods {name},graphsage")
