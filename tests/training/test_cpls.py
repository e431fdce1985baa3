"""The public loss and callback on a user's own model, compiled."""

import keras
import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from oscc_tl import ConfusionMatrixCallback, CPLSLoss
from oscc_tl.settings import Settings
from oscc_tl.training.losses import class_weights, loss_callback

pytestmark = pytest.mark.both_backends
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(37, 5)).astype("float32"), RANDOM.integers(0, 3, 37)


def model_for(loss, rate=0.0, activation="softmax", metrics=True):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(3, activation)])
    metrics = [loss.targets, "accuracy"] if metrics else None
    model.compile(keras.optimizers.SGD(rate), loss, metrics=metrics, jit_compile=True)
    return model


def cross_entropy(probabilities, labels, matrix, beta):
    targets = beta * np.eye(3)[labels] + (1 - beta) * matrix[labels]
    return -(targets * np.log(probabilities)).sum(axis=1).mean()


def fit(model, callbacks, epochs, labels=Y):
    options = {"validation_data": (X, labels), "callbacks": callbacks, "verbose": 0}
    return model.fit(X, labels, batch_size=8, epochs=epochs, **options).history


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.slow
def test_each_epochs_loss_equals_numpys_with_that_epochs_matrix(one_hot):
    loss = CPLSLoss(3, beta=0.3)
    model, outputs = model_for(loss), []

    def change_weights(epoch, logs):
        # The rate is 0, so this alone gives each epoch a new confusion matrix.
        model.layers[0].kernel.assign(RANDOM.normal(size=(5, 3)))
        outputs.append(np.array(model(X)))

    callback = ConfusionMatrixCallback(loss, warmup=1)
    changer = keras.callbacks.LambdaCallback(on_epoch_begin=change_weights)
    history = fit(model, [changer, callback], 5, np.eye(3)[Y] if one_hot else Y)
    confusions = [confusion_matrix(Y, p.argmax(1), normalize="true") for p in outputs]
    matrices = [np.eye(3), np.eye(3), *confusions[1:-1]]
    assert not np.allclose(matrices[2], matrices[3])
    np.testing.assert_allclose(callback.matrices, matrices, atol=1e-6)
    expected = [cross_entropy(p, Y, m, 0.3) for p, m in zip(outputs, matrices, strict=True)]
    np.testing.assert_allclose(history["loss"], expected, rtol=1e-5)
    hard = [cross_entropy(p, Y, np.eye(3), 1) for p in outputs]
    np.testing.assert_allclose(history["val_loss"], hard, rtol=1e-5)


@pytest.mark.slow
def test_a_class_missing_from_validation_keeps_its_identity_row_and_the_model_saves(tmp_path):
    loss = CPLSLoss(3)
    callback, model = ConfusionMatrixCallback(loss, warmup=0), model_for(loss, 0.1)
    fit(model, [callback], 2, Y % 2)
    np.testing.assert_array_equal(callback.matrix[2], [0, 0, 1])
    model.save(tmp_path / "own.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "own.keras")(X), model(X))


@pytest.mark.slow
def test_misuse_raises():
    loss = CPLSLoss(3)
    with pytest.raises(ValueError, match=r"metrics=\[loss.targets\]"):
        fit(model_for(loss, metrics=False), [ConfusionMatrixCallback(loss, 0)], 2)
    with pytest.raises(ValueError, match="first acts in epoch 7"):
        fit(model_for(loss), [ConfusionMatrixCallback(loss)], 6)
    with pytest.raises(ValueError, match="validation_data"):
        model_for(loss).fit(X, Y, epochs=2, verbose=0, callbacks=[ConfusionMatrixCallback(loss, 0)])


@pytest.mark.parametrize("name", ["hard", "smooth", "online"])
@pytest.mark.slow
def test_the_other_losses(name):
    callback = loss_callback(Settings(data="x", loss=name, smoothing=0.2), 3)
    model = model_for(callback.loss, activation=None)
    p = np.array(keras.ops.softmax(model(X)))
    history = fit(model, [callback], 2)
    if name == "online":
        matrix = np.array([p[(c == Y) & (p.argmax(1) == c)].mean(0) for c in range(3)])
        expected = cross_entropy(p, Y, matrix, 0.5)
    else:
        smoothing = 0.2 if name == "smooth" else 0
        expected = float(
            keras.losses.CategoricalCrossentropy(label_smoothing=smoothing)(np.eye(3)[Y], p)
        )
    assert history["loss"][1] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("from_logits", [True, False])
def test_extreme_half_precision_outputs_give_a_finite_loss(dtype, from_logits):
    logits = keras.ops.cast(np.float32([[50, -50, 0], [-50, 50, -50]]), dtype)
    outputs = logits if from_logits else keras.ops.softmax(logits)
    value = float(CPLSLoss(3, from_logits=from_logits)(np.array([1, 1]), outputs))
    assert value == pytest.approx(50) if from_logits else 10 < value < 51


def test_class_weights_match_scikit_learn():
    from sklearn.utils.class_weight import compute_class_weight

    expected = compute_class_weight("balanced", classes=np.arange(3), y=Y)
    np.testing.assert_allclose(class_weights(Settings(data="x"), Y, 3), expected, rtol=1e-6)
