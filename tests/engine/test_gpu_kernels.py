"""Nothing would fall back to the host. TensorFlow lists its GPU kernels even without a GPU."""

import numpy as np
import pytest

from oscc_tl.engine.hardware import planning_for
from oscc_tl.models import attention
from oscc_tl.models.classifier import fixed_transforms, through
from oscc_tl.models.network import build_network, planned_for_tiles
from oscc_tl.settings import Settings
from oscc_tl.training.learner import Learner, ResidentRows
from oscc_tl.transforms.augmentation import DRAW_COLUMNS, Augmentation
from tests.engine.cards import H100
from tests.tiny import SIZE, tiny_backbone

IMAGES = np.zeros((4, SIZE, SIZE, 3), "uint8")


def without_gpu_kernel(function, *arguments):
    import tensorflow as tf
    from tensorflow.python.framework.kernels import get_registered_kernels_for_op as kernels_of

    if not tf.test.is_built_with_cuda():
        pytest.skip("this build of TensorFlow has no GPU kernels to list")

    def serves(kernel, op):
        return kernel.device_type in ("GPU", "DEFAULT") and all(
            op.node_def.attr[rule.name].type in (0, *rule.allowed_values.list.type)
            for rule in kernel.constraint
        )

    traced = tf.function(function, autograph=False).get_concrete_function(*arguments)
    return {
        op.type
        for op in traced.graph.get_operations()
        if not any(serves(kernel, op) for kernel in kernels_of(op.type).kernel)
    }


def test_the_check_finds_a_gather_of_bytes():
    import tensorflow as tf

    assert without_gpu_kernel(lambda x: tf.gather(x, [1]), tf.constant(IMAGES)) == {"GatherV2"}


@pytest.mark.parametrize("views", ["flips", "paper"])
@pytest.mark.slow
def test_the_step_that_two_gpus_share_without_xla(views):
    import tensorflow as tf

    flags = {"views": views, "zoom": 0.2, "stain_jitter": 0.1, "head_start": "random", "epochs": 2}
    backbone = tiny_backbone()
    settings = planned_for_tiles(Settings(data="x", model="custom", **flags), backbone)
    network, rows = build_network(settings, 2, backbone), ResidentRows([tf.constant(IMAGES)])
    with planning_for(H100):
        learner = Learner(network, rows, Augmentation(settings), trunk_cached=False)

    def step(slots, draws):
        with tf.GradientTape() as tape:
            logits = learner((slots, draws), training=True)
        return tape.gradient(logits, learner.trainable_weights)

    assert not without_gpu_kernel(step, tf.range(2), tf.zeros((2, DRAW_COLUMNS)))


def test_attention_over_bags():
    import tensorflow as tf

    model = attention.build(6, learns=True)

    def step(bags):
        with tf.GradientTape() as tape:
            pooled = model(bags, training=True)
        return tape.gradient(pooled, model.trainable_weights)

    assert not without_gpu_kernel(step, tf.zeros((2, 5, 6)))


@pytest.mark.slow
@pytest.mark.parametrize("stain", ["reinhard", "macenko"])
def test_xla_takes_the_fixed_transforms_whole(stain):
    import tensorflow as tf

    steps = fixed_transforms(Settings(data="x", stain=stain, median=True))
    function = tf.function(lambda x: through(steps, x), jit_compile=True, autograph=False)
    program = function.experimental_get_compiler_ir(tf.constant(IMAGES))("hlo")
    assert "ENTRY" in program and "custom-call" not in program
