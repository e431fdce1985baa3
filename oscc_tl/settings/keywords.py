"""The settings as keywords, so that an editor offers them. A test keeps this as `Settings` is."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict

from oscc_tl.terminal.flags import AggregateName

if TYPE_CHECKING:
    import pandas as pd


class SettingKeywords(TypedDict, total=False):
    """`oscc-tl train --help-all` explains each."""

    data: "str | Path | pd.DataFrame"
    root: str | Path | None
    skip_broken: bool
    microns_per_pixel: float | None
    source_microns_per_pixel: float | None
    treat_as: Literal["tiles", "bags"] | None
    min_tissue: float | None
    min_sharpness: float | None
    labels: str | Path | None
    label_column: str | None
    id_column: str | None
    relabel: Sequence[str] | str
    grades: Sequence[str | int]
    number_column: str | None
    time_column: Sequence[str] | str
    event_column: str | None
    event_values: Sequence[str | int] | str
    survival_at: float | None
    clinical: Sequence[str] | str
    masks: str | Path | None
    annotations: str | Path | None
    outside: str | None
    seed: int
    val_fraction: float
    test_fraction: float
    calibration_fraction: float
    group_pattern: str | None
    group_blocks: int | None
    split_by: str | None
    external: Sequence[str] | str
    split_from: str | Path | None
    stratify: Literal["patients", "images"]
    ignore_groups: bool
    allow_leaks: bool
    folds: int | None
    final_fit: bool
    model: str | Path
    weights: str | Path | None
    freeze: float | None
    freeze_depth: int | None
    head: Literal["pool", "paper"]
    pooling: Literal["last", "depths", "early"]
    power: Literal["low", "high"]
    head_start: Literal["probe", "random"]
    image_size: int | None
    stain: Literal["reinhard", "reinhard-plain", "macenko", "none"]
    median: bool
    views: Literal["flips", "paper", "none"]
    zoom: float
    stain_jitter: float
    test_views: Literal[1, 8]
    loss: Literal["hard", "smooth", "online", "cpls"]
    smoothing: float
    cpls_beta: float
    cpls_warmup: int
    class_weights: Literal["balanced", "none"]
    epochs: int
    batch_size: int
    learning_rate: float
    best_by: Literal["accuracy", "balanced_accuracy", "loss", "last"]
    patience: int
    positive_class: str | None
    risks: bool
    prevalence: float | None
    aggregate: AggregateName
    group_name: str
    sensitivity: float
    coverage: float
    by: Sequence[str] | str
    report: bool
    dpi: int
    backend: Literal["tensorflow", "jax"] | None
    feed: Literal["auto", "stream", "resident"]
    trunk_cache: bool
    feature_cache: bool
    feature_cache_gb: float
    precision: Literal["auto", "float32", "bfloat16", "float16", "int8"]
    devices: int
