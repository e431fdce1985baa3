"""Every setting of a training run. Flags, TOML keys and --help all come from this class."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from oscc_tl.settings.model_names import FOR_BAGS, MODEL_HELP, checked_model
from oscc_tl.terminal import flags
from oscc_tl.terminal.flags import AggregateName, help_of
from oscc_tl.terminal.parser import Flag

Backend = Literal["tensorflow", "jax"]
Stratify = Literal["patients", "images"]
NAMED_SETS = ("demo", "kather2016", "oral-rahman")
USUAL_VAL_FRACTION = 0.15
Precision = Literal["auto", "float32", "bfloat16", "float16", "int8"]
CACHE_GB = 5.0
MAX_CLASSES = 1000

# Of each set at most one may be given. A later source that gives one clears the others.
ALTERNATIVES = (
    ("freeze", "freeze_depth"),
    ("group_pattern", "group_blocks", "ignore_groups"),
    ("masks", "annotations"),
)
# The papers' recipes and stored runs have these. A --config file may too, but no flag sets them.
WITHOUT_FLAG = {
    *("recognise_model", "blind_to_test", "initialisation", "dropout", "schedule"),
    *("layer_decay", "weight_decay", "weight_averaging", "freeze_normalisation"),
}


class Settings(BaseModel):
    """The defaults here are the recipe `default`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # Data
    data: str = Field(
        description="a folder of images, slides or bags; a manifest; or demo, kather2016 or "
        "oral-rahman"
    )
    root: str | None = Field(None, description=help_of(flags.Root))
    skip_broken: bool = Field(False, description="leave out unreadable images instead of stopping")
    microns_per_pixel: float | None = Field(
        None,
        gt=0,
        description="the scale of the TILES. Slides are cut to it, by default 0.5, and pictures "
        "that state no scale are taken to have it",
    )
    source_microns_per_pixel: float | None = Field(
        None, ge=0.01, le=100, description=help_of(flags.SourceScale)
    )
    treat_as: Literal["tiles", "bags"] | None = Field(
        None, description="take each picture whole, or cut it into tiles; by default by their size"
    )
    min_tissue: float | None = Field(
        None, ge=0, le=1, description="least share of tissue in a tile that is cut; by default 0.5"
    )
    min_sharpness: float | None = Field(
        None, ge=0, le=1, description="least sharpness of a tile that is cut; by default 0.17"
    )
    labels: str | None = Field(None, description=help_of(flags.LabelSheet))
    label_column: str | None = Field(None, description=help_of(flags.LabelColumn))
    id_column: str | None = Field(None, description=help_of(flags.IdColumn))
    relabel: tuple[str, ...] = Field((), description=help_of(flags.Relabel))
    grades: tuple[str, ...] = Field((), description="the classes in their order, from the lowest")
    number_column: str | None = Field(None, description="a column of numbers to predict")
    time_column: tuple[str, ...] = Field(
        (),
        max_length=3,
        description="a column of times to the event or last visit, or the dates of start and end"
        "\n(the end may lie in two columns: the event's, and the last visit's)",
    )
    event_column: str | None = Field(None, description="the column that says who had the event")
    event_values: tuple[str, ...] = Field(
        (), description="its values that mean the event, where that is not certain"
    )
    survival_at: float | None = Field(
        None, gt=0, description="the time to give survival at; by default a round one in follow-up"
    )
    clinical: tuple[str, ...] = Field((), description="columns to join to the image, such as age")
    masks: str | None = Field(None, description=help_of(flags.Masks))
    annotations: str | None = Field(None, description=help_of(flags.Annotations))
    outside: str | None = Field(
        None,
        min_length=1,
        max_length=40,
        description="the class of the tissue outside the outlines, by default Other; or unused, "
        "if you drew only examples",
    )

    # Split
    val_fraction: float = Field(
        USUAL_VAL_FRACTION,
        ge=0,
        lt=1,
        description="share for validation; by default 0.15, and 0 in a probe's folds",
    )
    test_fraction: float = Field(
        0.15,
        gt=0,
        lt=1,
        description="share for one test split; by default 0.15, unless there are folds",
    )
    calibration_fraction: float = Field(
        0.0, ge=0, lt=1, description="share for a calibration split; 0 calibrates on validation"
    )
    seed: int = Field(0, ge=0, lt=2**31, description="seed of the split, weights and augmentation")
    group_pattern: str | None = Field(None, description=help_of(flags.GroupPattern))
    group_blocks: int | None = Field(None, ge=2, description=help_of(flags.GroupBlocks))
    split_by: str | None = Field(
        None,
        description="keep each value of this column, such as hospital, on one side of the split",
    )
    external: tuple[str, ...] = Field(
        (), description="keep these patients, as in site=B, for one test of the finished model"
    )
    split_from: str | None = Field(None, description="repeat this run's split or folds, by patient")
    stratify: Stratify = Field("patients", description="what a new split shares out evenly")
    blind_to_test: bool = Field(True, description="take strata and units from training cases alone")
    ignore_groups: bool = Field(False, description="split at random, as the papers do")
    allow_leaks: bool = Field(False, description="accept a given split that leaks")
    folds: int | None = Field(
        None,
        ge=2,
        le=100,
        description="cross-validate with N folds; by default 5, but one split when fine-tuning\n"
        "or where a split or its fractions are given",
    )
    final_fit: bool = Field(
        False,
        description="after the folds, fit one model on all the data; by default unless fine-tuning",
    )

    # Model
    model: str = Field("dinov2", description=MODEL_HELP)
    recognise_model: bool = Field(
        True, description="read a folder or hf: copy of a named model as that model"
    )
    weights: str | None = Field(
        None, description="imagenet, timm, keras, none or a file; by default the published ones"
    )
    initialisation: Literal["keras", "he"] = Field(
        "keras", description="without weights: Keras's own, or He's with residual branches at 0"
    )
    freeze: float | None = Field(
        None,
        ge=0,
        le=1,
        description="share of the depth that fine-tuning leaves frozen; by default 0.5, or 0 "
        "without weights",
    )
    freeze_depth: int | None = Field(None, ge=0, description="freeze the layers up to this depth")
    head: Literal["pool", "paper"] = Field(
        "pool", description="average pool, dropout and one dense layer, or the oral paper's head"
    )
    pooling: Literal["last", "depths", "early"] = Field(
        "last",
        description="which layers the head reads; by default depths for a probe of tiles, early "
        "at low power, else last",
    )
    power: Literal["low", "high"] = Field(
        "high",
        description="read slides at 1 µm a pixel through half of the network, or at 0.5 µm "
        "through all;\nby default low for a probe with a general model such as dinov2",
    )
    head_start: Literal["probe", "random"] = Field(
        "probe",
        description="fit the head to the frozen vectors first, or not; by default where the "
        "network is pretrained",
    )
    freeze_normalisation: bool = Field(
        True, description="when fine-tuning starts from the probe, freeze all batch normalisation"
    )
    dropout: float = Field(0.2, ge=0, lt=1, description="dropout rate in the head")
    image_size: int | None = Field(
        None,
        ge=16,
        le=1024,
        description="side of the NETWORK's input; by default the model's own. Ready tiles are "
        "resized to it.\nPhotographs and slides are cut to it, so it sets how much tissue their "
        "tiles show",
    )

    # Transforms
    stain: Literal["reinhard", "reinhard-plain", "macenko", "none"] = Field(
        "none", description="stain normalisation"
    )
    median: bool = Field(False, description="apply the 3×3 median filter")
    views: Literal["flips", "paper", "none"] = Field(
        "flips",
        description="a random flip or turn of each image an epoch, or the paper's five; by "
        "default flips in fine-tuning, else none",
    )
    zoom: float = Field(0.0, ge=0, le=1, description="learn to ignore a zoom of up to 1 + X times")
    stain_jitter: float = Field(
        0.0,
        ge=0,
        le=0.5,
        description="how much change of stain to ignore; by default 0.15, and 0 in fine-tuning",
    )
    test_views: Literal[1, 8] = Field(
        1,
        description="8: the model averages all flips and turns, as predict --eight-views does "
        "afterwards",
    )

    # Optimisation
    loss: Literal["hard", "smooth", "online", "cpls"] = Field(
        "hard", description="hard labels, or a way to smooth them"
    )
    smoothing: float = Field(0.1, ge=0, lt=1, description="α of the loss smooth")
    cpls_beta: float = Field(0.5, ge=0, le=1, description="β: CPLS's weight on the hard label")
    cpls_warmup: int = Field(5, ge=0, description="N: epochs on hard labels before CPLS")
    class_weights: Literal["balanced", "none"] = Field(
        "balanced", description="balanced: every class weighs the same in the loss"
    )
    epochs: int = Field(
        15,
        ge=0,
        le=10_000,
        description="fine-tune for up to N epochs; by default 0 for a transformer such as dinov2, "
        "which only fits a probe, and 15 for others\n(attention gets 10 to 40)",
    )
    batch_size: int = Field(
        32,
        ge=1,
        le=65_536,
        description="cases a step, over all devices; by default 32 images or 16 bags",
    )
    learning_rate: float = Field(
        1e-3,
        ge=0,
        description="Adam's highest rate; by default from 1e-5 to 2e-3, as suits the model",
    )
    schedule: Literal["cosine", "halving", "constant"] = Field(
        "cosine", description="warm-up then cosine decay, halving every 5 epochs, or constant"
    )
    layer_decay: float = Field(
        1.0, gt=0, le=1, description="rate of the first trained layer, relative to the head's"
    )
    weight_decay: float = Field(5e-4, ge=0, description="decoupled weight decay")
    weight_averaging: float = Field(
        0.0, ge=0, lt=1, description="momentum, for each step, of a moving average of the weights"
    )
    best_by: Literal["accuracy", "balanced_accuracy", "loss", "last"] = Field(
        "balanced_accuracy",
        description="validation score that picks the epoch, or the last epoch; by default "
        "balanced_accuracy for a network on classes, else loss",
    )
    patience: int = Field(0, ge=0, description="stop after N epochs without gain; 0 never stops")

    # Evaluation
    positive_class: str | None = Field(
        None, description="of two classes, the one that counts as disease"
    )
    risks: bool = Field(True, description="make probabilities follow the cohort's prevalence")
    prevalence: float | None = Field(None, gt=0, lt=1, description=help_of(flags.Prevalence))
    aggregate: AggregateName = Field(
        "worst",
        description="how tiles and files make a verdict: by their worst part, their mean, their "
        "top 5% or attention",
    )
    group_name: str = Field(
        "group",
        min_length=1,
        max_length=40,
        description="your word for a group; by default patient with a sheet, else group",
    )
    sensitivity: float = Field(0.95, gt=0, le=1, description="what the screening call aims at")
    coverage: float = Field(0.9, gt=0, lt=1, description="wanted coverage of conformal sets")
    by: tuple[str, ...] = Field((), description=help_of(flags.By))
    report: bool = Field(True, description="write report.html and its figures")
    dpi: int = Field(300, ge=50, le=1200, description="resolution of the figures' PNG files")

    # Hardware
    backend: Backend | None = Field(None, description=help_of(flags.BackendFlag))
    feed: Literal["auto", "stream", "resident"] = Field(
        "auto", description="keep the images on the device, or stream them from a disk cache"
    )
    trunk_cache: bool = Field(True, description="run the frozen layers once for each view")
    feature_cache: bool = Field(
        True, description="keep the frozen network's vectors on disk, for later runs"
    )
    feature_cache_gb: float = Field(
        CACHE_GB, gt=0, description="most disk that those vectors may take"
    )
    precision: Precision = Field(
        "auto", description="the network's arithmetic; int8 is for a frozen one on a CPU"
    )
    devices: int = Field(1, ge=1, description="devices that share each batch, over all hosts")

    _check_model = field_validator("model")(checked_model)

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        for names in ALTERNATIVES:
            values = {name: getattr(self, name) for name in names}
            given = [name for name, v in values.items() if v is not None and v is not False]
            if len(given) > 1:
                raise ValueError(f"Give only one of {' and '.join(map(flag_of, given))}")
        self._check_answer()
        if self.val_fraction + self.test_fraction + self.calibration_fraction >= 1:
            raise ValueError("The held-out fractions leave nothing to train on. Lower them")
        if self.loss == "cpls" and self.epochs < self.first_eligible_epoch:
            raise ValueError(
                f"With --cpls-warmup {self.cpls_warmup}, CPLS first acts in epoch "
                f"{self.first_eligible_epoch}, but --epochs is {self.epochs}. "
                "Raise --epochs or lower --cpls-warmup"
            )
        if self.prevalence and not self.risks:
            raise ValueError("--prevalence sets the risks. Leave out --no-risks")
        if self.batch_size % self.devices:
            raise ValueError("--batch-size must be a multiple of --devices")
        return self

    def _check_answer(self) -> None:
        # The classes of outlines may be renamed too.
        renamed = () if self.outlines else ("relabel",)
        of_classes = [name for name in ("grades", "label_column", *renamed) if getattr(self, name)]
        others = ("number_column", "time_column", "masks", "annotations")
        asked = of_classes[:1] + [name for name in others if getattr(self, name)]
        if len(asked) > 1:
            both = " and ".join(map(flag_of, asked))
            raise ValueError(f"A run has one kind of answer. Give only one of {both}")
        needed = self.time_column, self.event_column
        if any((*needed, self.event_values, self.survival_at)) and not all(needed):
            raise ValueError("Survival needs both --time-column and --event-column")
        if self.outside and not self.outlines:
            raise ValueError("--outside goes with --masks or --annotations")

    @property
    def outlines(self) -> str | None:
        """The folder of masks or annotations, in a run that learns to outline."""
        return self.masks or self.annotations

    @property
    def cache_gb(self) -> float:
        return self.feature_cache_gb * self.feature_cache

    @property
    def trains_pooling(self) -> bool:
        """Whether the epochs work on tiles' vectors, and not on the network that makes them."""
        return bool(self.epochs) and (self.aggregate == "attention" or self.model == FOR_BAGS)

    @property
    def wants_lesion_head(self) -> bool:
        """It gets one if it learns from bags of tiles."""
        return not self.epochs and self.aggregate in ("worst", "top")

    @property
    def fine_tunes(self) -> bool:
        return bool(self.epochs) and not self.trains_pooling

    @property
    def penalises_stain(self) -> bool:
        """Fine-tuning meets the same changes as augmentation instead."""
        probes = self.head_start == "probe" and not self.fine_tunes
        return probes and bool(self.stain_jitter or self.zoom)

    @property
    def first_eligible_epoch(self) -> int:
        """The first epoch, counted from 1, that may be kept: a CPLS model must have seen CPLS."""
        return self.cpls_warmup + 2 if self.loss == "cpls" else 1


def flag_of(setting: str) -> str:
    return setting if setting in WITHOUT_FLAG else "--" + setting.replace("_", "-")


def setting_flags() -> list[Flag]:
    """No flag is required, since a file may give `data`."""
    return [
        Flag(
            name,
            field.annotation,
            str(field.description),
            None if name == "data" else field.default,
        )
        for name, field in Settings.model_fields.items()
        if name not in WITHOUT_FLAG
    ]
