"""The methods paragraph, written from what a run really did."""

from oscc_tl.runs.metrics import Metrics, main_split
from oscc_tl.runs.record import RunRecord
from oscc_tl.runs.verdict import SPLIT_NAMES, counted, sample_phrase
from oscc_tl.stats.bootstrap import RESAMPLES
from oscc_tl.stats.calibration import BINS

_MODELS = {
    "vgg16": "VGG16",
    "vgg19": "VGG19",
    "resnet18": "ResNet18",
    "resnet50": "ResNet50",
    "resnet101": "ResNet101",
    "resnet152": "ResNet152",
    "inceptionv3": "InceptionV3",
    "mobilenet": "MobileNet",
    "densenet121": "DenseNet-121",
    "googlenet": "GoogLeNet",
    "efficientnetv2b0": "EfficientNetV2-B0",
    "dinov2": "DINOv2",
    "baseline": "Baseline CNN",
    "residual-baseline": "Residual baseline CNN",
    "custom": "Custom network",
}
_STAINS = {
    "reinhard": "stain-normalised by Reinhard's method on tissue pixels, to a reference fitted on "
    "the training split",
    "reinhard-plain": "stain-normalised by Reinhard's method, to a reference fitted on the "
    "training split",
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


def model_title(record: RunRecord) -> str:
    return _MODELS.get(record.model.name, record.model.name)


def methods_paragraph(record: RunRecord, metrics: Metrics, class_sizes: dict[str, int]) -> str:
    """`class_sizes` counts the images of every split."""
    parts = [_data(record, class_sizes), _preparation(record), _network(record)]
    parts += [_training(record), _calibration(record), _statistics(record, metrics)]
    return " ".join(sentence for part in parts for sentence in part)


def _listed(items: list[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]


def _data(record: RunRecord, class_sizes: dict[str, int]) -> list[str]:
    data, folds = record.data, record.settings.folds
    images = counted(sum(class_sizes.values()), "synthetic image" if data.synthetic else "image")
    classes = "; ".join(f"{name}, {size:,}" for name, size in class_sizes.items())
    opening = "A trained model was evaluated on" if record.kind == "evaluation" else "We used"
    sentences = [f"{opening} {images} ({classes})."]
    if data.left_out:
        reasons = "; ".join(f"{reason}, {number:,}" for reason, number in data.left_out.items())
        sentences.append(f"We left out {sum(data.left_out.values()):,} more ({reasons}).")
    if record.kind == "cross-validation":
        sentences.append(
            f"We ran {folds}-fold cross-validation, took each fold's validation images from its "
            "training side, and pooled the out-of-fold predictions."
        )
    elif record.kind == "single":
        sizes = {split: sum(data.counts.get(split, {}).values()) for split in SPLIT_NAMES}
        shares = [f"{size:,} {SPLIT_NAMES[split]}" for split, size in sizes.items() if size]
        sentences.append(f"The split had {_listed(shares)} images.")
    if not data.grouping:
        sentences.append("Images were not grouped by patient or slide.")
    elif record.kind == "evaluation":
        sentences.append(f"Images were grouped by {data.grouping}.")
    elif record.settings.allow_leaks:
        sentences.append(f"Images were grouped by {data.grouping}; groups could span splits.")
    else:
        sentences.append(f"Images were grouped by {data.grouping}, and no group spanned splits.")
    return sentences


def _preparation(record: RunRecord) -> list[str]:
    settings, side = record.settings, record.model.image_size
    steps = [f"resized to {side} × {side} px ({record.data.resize_filter})"]
    steps += [_STAINS[settings.stain]] if settings.stain in _STAINS else []
    steps += ["passed through a 3 × 3 median filter"] if settings.median else []
    changes = [_VIEWS[settings.views]] if settings.views in _VIEWS else []
    if settings.zoom:
        changes.append(f"a random zoom of up to {1 + settings.zoom:g}×")
    if settings.stain_jitter:
        changes.append(f"stain jitter in HED space of strength {settings.stain_jitter:g}")
    augmented = f"Training images were augmented with {', and '.join(changes)}."
    return [
        f"Each image was {', then '.join(steps)}.",
        augmented if changes else "No augmentation was used.",
    ]


def _network(record: RunRecord) -> list[str]:
    model, settings = record.model, record.settings
    start = "random weights" if model.weights.source == "none" else model.weights.source
    head = f"average pooling, dropout of {settings.dropout:g} and one dense layer"
    if settings.head == "paper":
        head = "that of Panigrahi et al. (2023)"
    frozen = f"Layers up to depth {model.frozen_depth} of {model.depth} were frozen"
    sentences = [f"The network ({model_title(record)}) was initialised from {start}."]
    if "baseline" not in model.name and model.name != "custom":
        sentences.append(f"Its head was {head}.")
    sentences.append(
        f"{frozen if model.frozen_depth else 'No layer was frozen'}, and "
        f"{model.trainable_parameters:,} of {model.parameters:,} parameters were trained."
    )
    return sentences


def _training(record: RunRecord) -> list[str]:
    settings = record.settings
    targets = {
        "hard": "hard labels",
        "smooth": f"smoothed labels (α = {settings.smoothing:g})",
        "online": "an even mix of hard labels and those of online label smoothing",
        "cpls": "labels from confusion-penalty label smoothing (Kuiry et al., 2024; "
        f"β = {settings.cpls_beta:g}, {counted(settings.cpls_warmup, 'warm-up epoch')}, "
        "confusion matrix from the validation split)",
    }[settings.loss]
    weighted = (
        ", weighted by inverse class frequency," if settings.class_weights == "balanced" else ""
    )
    sentences = [
        f"We minimised the cross-entropy against {targets}{weighted} using Adam with a decoupled "
        f"weight decay of {settings.weight_decay:g} and batches of {settings.batch_size} (seed "
        f"{settings.seed}). The learning rate was {settings.learning_rate:g}, "
        f"{_SCHEDULES[settings.schedule]}."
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
    if settings.test_views > 1:
        sentences.append("Predictions were averaged over the eight flips and quarter turns.")
    return sentences


def calibration_source(record: RunRecord) -> str | None:
    """The images that the temperature, threshold and conformal quantile were fitted on."""
    if record.calibration is None:
        split = "calibration" if record.settings.calibration_fraction else "validation"
        return f"each fold's {split} split"
    if record.calibration.split in ("none", "folds"):
        return None
    whose = "the training run's" if record.kind == "evaluation" else "the"
    return f"{whose} {SPLIT_NAMES[record.calibration.split]} split"


def _calibration(record: RunRecord) -> list[str]:
    source = calibration_source(record)
    if source is None:
        return ["Probabilities were the mean of the folds' calibrated models."]
    value = f" (T = {record.calibration.temperature:.2f})" if record.calibration else ""
    return [f"Probabilities were calibrated by temperature scaling{value} on {source}."]


def _statistics(record: RunRecord, metrics: Metrics) -> list[str]:
    split = main_split(metrics)
    scores = metrics[split]
    averaged = "averaged over the classes"
    if record.positive_class:
        averaged = f"given for the positive class, {record.positive_class}"
    versions = [f"{name} {version}" for name, version in record.versions.items()]
    return [
        f"Scores were computed on {sample_phrase(record, scores, split)}; precision, recall and "
        f"F1 are {averaged}. The 95% intervals come from "
        f"{RESAMPLES:,} bootstrap resamples of {'groups' if scores['grouped'] else 'images'}.",
        f"Expected calibration error used the top label and {BINS} bins of equal width.",
        f"Software: {', '.join(versions)}.",
    ]
