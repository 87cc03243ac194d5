"""The keys of a study file that are not settings of a run."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from bench.config.limits import MAX_COUNTS
from bench.config.settings import Params


class StudyOptions(Params):
    """Where the study runs and where its files are. The command line overrides these."""

    out: Path | None = None
    data_root: Path | None = None
    plugins: list[Path] = Field(default_factory=list)
    offline: bool = False
    executor: Literal["local", "slurm"] = "local"
    device: str = "auto"
    threads: int | None = Field(default=None, ge=1)
    timeout: float | None = Field(default=None, gt=0)
    memory_gb: float | None = Field(default=None, gt=0)
    save: bool = False

    @field_validator("plugins", mode="before")
    @classmethod
    def _one_plugin(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("device", mode="before")
    @classmethod
    def _join_devices(cls, value: Any) -> Any:
        return ",".join(map(str, value)) if isinstance(value, list) else value

    def relative_to(self, folder: Path) -> Self:
        paths = {"out": self.out, "data_root": self.data_root}
        placed: dict[str, Any] = {k: folder / p.expanduser() for k, p in paths.items() if p}
        placed["plugins"] = [folder / path.expanduser() for path in self.plugins]
        return self.model_copy(update=placed)


class TuneOptions(Params):
    """A `tune:` section, with the options of `yoso-bench tune`."""

    trials: int | None = Field(default=None, ge=1, le=MAX_COUNTS["trials"])
    seconds: float | None = Field(default=None, gt=0)
    seeds: int = Field(default=1, ge=1, le=MAX_COUNTS["seeds"])
    confirm: int = Field(default=3, ge=0, le=MAX_COUNTS["seeds"])
    within: float = Field(default=0.005, ge=0, le=1)

    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        if self.trials is None and self.seconds is None:
            raise ValueError("it needs `trials: N` or `seconds: S`, for each method")
        return self

    def __str__(self) -> str:
        parts = {"trials": self.trials, "seconds": self.seconds}
        return " or ".join(f"{amount:g} {unit}" for unit, amount in parts.items() if amount)


class Seeds(Params):
    seeds: int = Field(ge=1, le=MAX_COUNTS["seeds"])

    @field_validator("seeds", mode="before")
    @classmethod
    def _count(cls, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        if value != [str(seed) for seed in range(len(value))]:
            raise ValueError("give a number N, for the seeds 0 to N-1")
        return len(value)
