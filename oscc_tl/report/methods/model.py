"""The sentences on what a model sees, what it is, and how it was trained."""

from collections.abc import Sequence

from oscc_tl.data.dataset import TUNED_TILES
from oscc_tl.messages.words import counted, plural
from oscc_tl.report.methods.outlines import head_sentence, sample_sentences
from oscc_tl.report.methods.pooling import lesion_sentences
from oscc_tl.report.methods.references import Citations
from oscc_tl.report.methods.tiles import tile_sentences
from oscc_tl.report.wording.base import wording_of
from oscc_tl.runs.metrics import row_noun
from oscc_tl.runs.record import RunRecord
from oscc_tl.runs.sharing.origins import Origins

# Each network's name in print, and the work to cite for it.
MODELS = {
    **{f"vgg{depth}": (f"VGG{depth}", "simonyan2015") for depth in (16, 19)},
    **{f"resnet{depth}": (f"ResNet{depth}", "he2016") for depth in (18, 50, 101, 152)},
    "inceptionv3": ("InceptionV3", "szegedy2016"),
    "mobilenet": ("MobileNet", "howard2017"),
    "densenet121": ("DenseNet-121", "huang2017"),
    "googlenet": ("GoogLeNet", "szegedy2015"),
    "efficientnetv2b0": ("EfficientNetV2-B0", "tan2021"),
    "dinov2": ("DINOv2", "oquab2024"),
    "dinov2-base": ("DINOv2-base", "oquab2024"),
    "dinov2-large": ("DINOv2-large", "oquab2024"),
    "vit-base": ("ViT-Base", "dosovitskiy2021"),
    "phikon": ("Phikon", "filiot2023"),
    "phikon-v2": ("Phikon-v2", "filiot2024"),
    "midnight": ("Midnight", "karasikov2025"),
    "hibou-b": ("Hibou-B", "nechaev2024"),
    "hibou-l": ("Hibou-L", "nechaev2024"),
    "kaiko-small": ("Kaiko ViT-S/16", "aben2024"),
    "lunit-small": ("Lunit DINO ViT-S/16", "kang2023"),
    "uni": ("UNI", "chen2024"),
    "uni2-h": ("UNI2-h", "chen2024"),
    "virchow": ("Virchow", "vorontsov2024"),
    "virchow2": ("Virchow2", "zimmermann2024"),
    "h-optimus-0": ("H-optimus-0", "saillard2024"),
    "h-optimus-1": ("H-optimus-1", "bioptimus2025"),
    "h0-mini": ("H0-mini", "filiot2025"),
    "gigapath": ("Prov-GigaPath", "xu2024"),
    "baseline": ("Baseline CNN", "panigrahi2023"),
    "residual-baseline": ("Residual baseline CNN", "panigrahi2023"),
    "custom": ("Custom network", None),
    "attention": ("Gated attention", "ilse2018"),
}
STAINS = {
    "reinhard": ("Reinhard stain normalisation on tissue pixels", "reinhard2001"),
    "reinhard-plain": ("Reinhard stain normalisation", "reinhard2001"),
    "macenko": ("Macenko stain normalisation", "macenko2009"),
}
_VIEWS = {
    "flips": "one of the eight flips and quarter turns, drawn for each image in each epoch",
    "paper": "five fixed views of each image (vertical flip, horizontal flip, 1.2× centre zoom, "
    "and turns of 90° and 180°)",
}
_SCHEDULES = {
    "cosine": "reached after a warm-up of one epoch (at most a tenth of the steps) and then "
    "lowered along a cosine",
    "halving": "halved every 5 epochs",
    "constant": "held constant",
}
_KEPT = {
    "accuracy": "the epoch with the highest validation accuracy",
    "balanced_accuracy": "the epoch with the highest balanced validation accuracy",
    "loss": "the epoch with the lowest validation loss",
    "last": "the last epoch",
}


def model_title(record: RunRecord, members: Sequence[RunRecord] = ()) -> str:
    """`members` are the records of the models that were trained."""
    if record.task.by_patch:
        return f"{_title(record.model.name)} with a linear probe of each patch"
    if record.training.lesion_share is not None:
        beside = "" if record.settings.aggregate == "top" else " beside a linear probe of the mean"
        start = "A" if record.data.bags else f"{_title(record.model.name)} with a"
        return f"{start} lesion head{beside}"
    kept = _attention_kept(record, members)
    partly = " where it beat the mean" if kept != {True} else ""
    if record.data.bags:
        linear = f"A linear model of each {row_noun(record)}'s mean vector"
        return f"Gated attention{partly}" if True in kept else linear
    return _title(record.model.name) + (f" with gated attention{partly}" if True in kept else "")


def _attention_kept(record: RunRecord, members: Sequence[RunRecord]) -> set[bool]:
    """By any of the models. An evaluation of folds does not know."""
    if not (_attends(record) and starts_from_probe(record)):
        return {_attends(record)}
    members = members or ([] if record.settings.folds else [record])
    return {bool(member.training.best_epoch) for member in members} or {True, False}


def attention_note(record: RunRecord, members: Sequence[RunRecord]) -> str | None:
    """What pooled the tiles, where attention was asked for and not always kept."""
    if not _attends(record) or (kept := _attention_kept(record, members)) == {True}:
        return None
    return "attention or mean, by validation" if True in kept else "mean (attention showed no gain)"


def _title(name: str) -> str:
    return MODELS[name][0] if name in MODELS else name


def _attends(record: RunRecord) -> bool:
    return record.settings.aggregate == "attention" and record.settings.epochs > 0


def _is_on_trial(record: RunRecord) -> bool:
    """Whether attention had to show a gain over its probe. It did in format 3 alone."""
    settings = record.settings
    judged = settings.best_by != "last" and settings.loss != "cpls" and starts_from_probe(record)
    return _attends(record) and judged and record.remembers_cohort and not settings.blind_to_test


def starts_from_probe(record: RunRecord) -> bool:
    return record.settings.head_start == "probe"


def probe_note(members: Sequence[RunRecord]) -> str | None:
    """Says so where the model is the probe, though more training was tried."""
    kept = sum(bool(r.training.probe) and not r.training.best_epoch for r in members)
    if not (kept and members[0].settings.epochs):
        return None
    where = f" in {kept} of {len(members)} folds" if len(members) > 1 else ""
    why = (
        "attention showed no clear gain"
        if _is_on_trial(members[0])
        else "no later epoch did better"
    )
    return f"The probe, epoch 0, was kept{where}: {why} on validation."


def model_sentences(
    record: RunRecord, members: Sequence[RunRecord], cite: Citations, origins: Origins | None = None
) -> list[str]:
    """`members` are the records of the models that were trained: the run's own, or its folds'."""
    return input_sentences(record, cite, origins) + fitting_sentences(record, members, cite)


def input_sentences(record: RunRecord, cite: Citations, origins: Origins | None) -> list[str]:
    sentences = tile_sentences(record, origins)
    if record.data.bags:
        return [*sentences, _vectors(record, cite, bool(sentences))]
    return sentences + _preparation(record, cite, bool(sentences))


def fitting_sentences(
    record: RunRecord, members: Sequence[RunRecord], cite: Citations
) -> list[str]:
    sentences = [] if record.data.bags else _network(record, cite)
    if record.data.learned_from_bags and not record.task.by_patch:
        sentences += _pooling(record, cite)
    if starts_from_probe(record):
        sentences += _probe(record, members, cite)
    if record.settings.epochs:
        sentences += filter(None, [*_training(record, cite), probe_note(members)])
    if record.settings.test_views > 1:
        sentences.append("Predictions were averaged over the eight flips and quarter turns.")
    return sentences


def _vectors(record: RunRecord, cite: Citations, counted_already: bool) -> str:
    bags = record.data.bags
    assert bags
    encoder, work = MODELS.get(bags.encoder or "", (bags.encoder, None))
    source = f" from {encoder}" if encoder else ""
    source += f" ({cite(work)})" if work else ""
    median = "" if counted_already else f" (median, {counted(bags.tiles, 'tile')})"
    case = row_noun(record)
    return (
        f"Each {case} was a set of tiles{median}, each a vector of {bags.width:,} features{source}."
    )


def _pooling(record: RunRecord, cite: Citations) -> list[str]:
    case = row_noun(record)
    if record.training.lesion_share is not None:
        return lesion_sentences(record)
    if _attends(record):
        tried = "was tried in place of the plain mean: it " if _is_on_trial(record) else ""
        return [
            f"Gated attention ({cite('ilse2018')}) {tried}weighted a {case}'s tiles, and a dense "
            f"layer read their weighted mean ({record.model.trainable_parameters:,} parameters).",
            f"Each training step saw a random half of a {case}'s tiles, 512 at most, and every "
            "reported score used all of them.",
        ]
    tuned = f"Training used up to {TUNED_TILES} tiles of a {case}, each with the {case}'s label."
    answer = f"A {case}'s answer came from the mean of its tiles' vectors."
    return [tuned, answer] if record.settings.fine_tunes else [answer]


def _preparation(record: RunRecord, cite: Citations, cut: bool) -> list[str]:
    settings, data, side = record.settings, record.data, record.model.image_size
    scale = f" at {data.microns_per_pixel:g} µm/px" if data.microns_per_pixel else ""
    steps = [f"resized to {side} × {side} px ({data.resize_filter})"]
    steps = [] if cut and data.field_px == (side, side) else steps
    if settings.stain in STAINS:
        method, work = STAINS[settings.stain]
        steps.append(f"given {method} ({cite(work)}), to a reference fitted on the training split")
    steps += ["passed through a 3 × 3 median filter"] if settings.median else []
    changes = [_VIEWS[settings.views]] if settings.views in _VIEWS else []
    if settings.zoom:
        changes.append(f"a random zoom of up to {1 + settings.zoom:g}×")
    if settings.stain_jitter:
        strength = f"strength {settings.stain_jitter:g}"
        changes.append(f"stain jitter in HED space ({strength}; {cite('tellez2019')})")
    augmented = f"Training images were augmented with {', and '.join(changes)}."
    size = " × ".join(map(str, data.field_px))
    each = "Each tile" if cut else f"Each image (median size {size} px{scale})"
    sentences = [f"{each} was {', then '.join(steps)}."] if steps else []
    if changes and settings.fine_tunes:
        return [*sentences, augmented]
    return sentences if settings.penalises_stain else [*sentences, "No augmentation was used."]


def _network(record: RunRecord, cite: Citations) -> list[str]:
    model, settings = record.model, record.settings
    work = MODELS[model.name][1] if model.name in MODELS else "dosovitskiy2021"
    name = _title(model.name) + (f"; {cite(work)}" if work else "")
    start = "random weights"
    if settings.initialisation == "he" and model.name in MODELS and work != "dosovitskiy2021":
        start += ", with He's variance and each residual branch at zero"
    if model.weights.source != "none":
        start = f"{model.weights.source} (licence: {model.weights.licence})"
    sentences = [f"The network ({name}) was initialised from {start}."]
    if first := model.weights.instead_of:
        sentences.append(f"Those weights stood in for {first}, which could not be reached.")
    pooling = "the mean of the last feature map"
    if settings.pooling == "depths":
        pooling += ", joined with pooled features from several earlier depths of the network"
    elif settings.pooling == "early":
        pooling = "the mean patch token of several blocks"
        sentences.append(f"Only the first {model.depth} of its blocks were run.")
    if settings.head == "paper":
        sentences.append(f"Its head was that of the oral cancer study ({cite('panigrahi2023')}).")
    elif record.task.by_patch:
        sentences.append(head_sentence(record))
    elif "baseline" not in model.name and model.name != "custom":
        dropout = f", after dropout of {settings.dropout:g}" if settings.epochs else ""
        sentences.append(f"Its head was one dense layer{dropout}, which read {pooling}.")
    if record.training.lesion_share is not None:
        return [*sentences, "The network stayed frozen."]
    frozen = f"Layers up to depth {model.frozen_depth} of {model.depth} were frozen"
    sentences.append(
        f"{frozen if model.frozen_depth else 'No layer was frozen'}, and "
        f"{model.trainable_parameters:,} of {model.parameters:,} parameters were trained."
    )
    if settings.fine_tunes and starts_from_probe(record) and settings.freeze_normalisation:
        sentences.append("Any batch normalisation stayed frozen, at every depth.")
    return sentences


def _probe(record: RunRecord, members: Sequence[RunRecord], cite: Citations) -> list[str]:
    settings = record.settings
    probes = [r.training.probe for r in members if r.training.probe]
    features = "features of the frozen network"
    if record.data.learned_from_bags and not settings.fine_tunes:
        features = f"mean vector of each {row_noun(record)}"
    if record.task.by_patch:
        features = "features of the patches"
    if probes and probes[0].views > 1:
        features += f", averaged over {probes[0].views} flips and turns"
    strengths = sorted(probe.strength for probe in probes)
    ends = dict.fromkeys(f"{strength:.2g}" for strength in strengths[:1] + strengths[-1:])
    value = f" ({' to '.join(ends)})" if ends else ""
    whole = (
        f" that kept {plural(settings.group_name)} whole"
        if members and record.data.grouping
        else ""
    )
    sentences = [
        f"The output layer was {'first ' if settings.epochs else ''}fitted as a linear probe: "
        f"{wording_of(record.task).head_words()[0]} ({cite('hoerl1970')}) on the standardised "
        f"{features}. Its strength{value} was chosen by folds inside the training split{whole}."
    ]
    sentences += sample_sentences() if record.task.by_patch else []
    if settings.penalises_stain:
        changes = (
            ["stain, white balance, sharpness and JPEG quality"] if settings.stain_jitter else []
        )
        changes += [f"magnification (up to {1 + settings.zoom:g}×)"] if settings.zoom else []
        sentences.append(
            f"A sample of training tiles was copied with a random {', and a random '.join(changes)}"
            ", and a penalty of this software's own kept the layer's output alike for a tile and "
            "its copy."
        )
    if settings.epochs:
        training = "Fine-tuning" if settings.fine_tunes else "Training"
        return [*sentences, f"{training} began from that probe ({cite('kumar2022')}), epoch 0."]
    return [*sentences, "There was no further training."]


def _targets(record: RunRecord, cite: Citations) -> str:
    settings = record.settings
    if settings.loss == "smooth":
        return f" against smoothed labels (α = {settings.smoothing:g}; {cite('szegedy2016')})"
    if settings.loss == "online":
        return (
            f" against an even mix of hard labels and online label smoothing ({cite('zhang2021')})"
        )
    if settings.loss == "cpls":
        return (
            f" against labels from confusion-penalty label smoothing ({cite('kuiry2024')}; "
            f"β = {settings.cpls_beta:g}, {counted(settings.cpls_warmup, 'warm-up epoch')}, "
            "confusion matrix from the validation split)"
        )
    return ""


def _training(record: RunRecord, cite: Citations) -> list[str]:
    settings = record.settings
    sentences = [
        f"We minimised {wording_of(record.task).head_words()[1]}{_targets(record, cite)} using "
        f"Adam ({cite('kingma2015')}) with a decoupled weight decay of {settings.weight_decay:g} "
        f"({cite('loshchilov2019')}) and batches of {settings.batch_size} (seed {settings.seed}). "
        f"The learning rate was {settings.learning_rate:g}, {_SCHEDULES[settings.schedule]}."
    ]
    if settings.layer_decay < 1:
        sentences.append(f"The first trained layer had {settings.layer_decay:g} times that rate.")
    if settings.weight_averaging:
        sentences.append(f"Weights were averaged with momentum {settings.weight_averaging:g}.")
    length = counted(settings.epochs, "epoch")
    if settings.patience:
        length = f"up to {length}, stopping after {settings.patience} without improvement"
    kept = _KEPT[settings.best_by]
    if settings.first_eligible_epoch > 1 and settings.best_by != "last":
        kept += f" from epoch {settings.first_eligible_epoch} on"
    if record.kind == "single":
        kept += f" (epoch {record.training.best_epoch})"
    sentences.append(f"Training ran for {length}, and we kept {kept}.")
    if _is_on_trial(record):
        sentences.append(
            "Attention replaced the mean only if it lowered the validation loss of the "
            f"{plural(settings.group_name)} on average, and their spread ruled out any real harm."
        )
    return sentences
