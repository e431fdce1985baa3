"""Registers with Keras every class that a saved model can name."""

import oscc_tl.models.attention
import oscc_tl.models.classifier
import oscc_tl.models.lesion_head
import oscc_tl.models.patch_map
import oscc_tl.training.cpls  # noqa: F401
