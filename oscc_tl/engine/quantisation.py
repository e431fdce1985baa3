"""Quantisation to int8: turns a graph's products with weights into those of 8-bit numbers.

All between them stays in float32: attention, normalisations and the residual stream.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from oscc_tl.engine.cpu_engine import Graph, NotConverted, compile_graph, openvino, run_each

# For each product, the lowest, mean and highest value of each channel that enters it.
Ranges = Mapping[str, np.ndarray]
LEVELS = 255
# Seven bits: without VNNI, x86 adds pairs of products in 16 bits, which eight would overflow.
LARGEST_WEIGHT = 63
# How much of the channels' unevenness moves to the weights (SmoothQuant: Xiao et al., 2023).
SMOOTHING = {"MatMul": 0.75, "Convolution": 0.5}
# A channel's range is widened by the first, and to the second times the typical channel's.
MARGIN, LEAST_REACH = 1.15, 1.3


class _Product(NamedTuple):
    name: str
    node: Any
    # Outputs, inputs, and a convolution's rows and columns.
    weights: np.ndarray

    @property
    def convolves(self) -> bool:
        return self.weights.ndim == 4


def _products(graph: Graph) -> Iterator[_Product]:
    for node in graph.get_ordered_ops():
        if node.get_type_name() not in SMOOTHING:
            continue
        source, options = node.input_value(1).get_node(), node.get_attributes()
        if source.get_type_name() != "Constant" or options.get("transpose_a"):
            continue
        weights = source.data if options.get("transpose_b", True) else source.data.T
        if weights.ndim == (2 if "transpose_b" in options else 4):
            # Named by its weights, since the names and order of nodes differ between conversions.
            yield _Product(f"{source.data.view('uint32').sum(dtype='uint64'):x}", node, weights)


def measure_ranges(graph: Graph, images: np.ndarray) -> Ranges:
    ov, graph = openvino(), graph.clone()
    ops, names, summaries = ov.opset13, [], []
    for product in _products(graph):
        x = product.node.input_value(0)
        others = [0, 2, 3] if product.convolves else list(range(len(x.get_shape()) - 1))
        names.append(product.name)
        summaries += [f(x, others) for f in (ops.reduce_min, ops.reduce_mean, ops.reduce_max)]
    if not names:
        return {}
    measuring = compile_graph(ov.Model(summaries, graph.get_parameters()), "float32")
    found = [request.results.values() for request in run_each(measuring, images)]
    columns = [np.stack(column) for column in zip(*found, strict=True)]
    return {
        name: _widened(lows.min(axis=0), means.mean(axis=0), highs.max(axis=0))
        for name, lows, means, highs in zip(names, *(columns[n::3] for n in range(3)), strict=True)
    }


def _widened(low: np.ndarray, mean: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Real tissue stirs channels that drawn tiles leave quiet. None goes below 0 if none did."""
    below, above = (
        np.maximum(MARGIN * reach, LEAST_REACH * np.median(reach))
        for reach in (mean - low, high - mean)
    )
    return np.stack([mean - below if low.min() < 0 else low, mean, mean + above])


def quantised(graph: Graph, ranges: Ranges) -> Graph:
    graph = graph.clone()
    for product in list(_products(graph)):
        if product.name not in ranges:
            raise NotConverted("its ranges were measured on another network")
        # A convolution pads with level 0, which must stand for the value 0.
        if not (product.convolves and ranges[product.name][0].min() < 0):
            _quantise(product, *ranges[product.name].astype("float64"))
    return graph


def _quantise(product: _Product, low: np.ndarray, mean: np.ndarray, high: np.ndarray) -> None:
    ops, node = openvino().opset13, product.node
    weights = product.weights.reshape(*product.weights.shape[:2], -1)
    low = np.zeros_like(low) if product.convolves else low
    # A channel that these images left flat may stir for others.
    span = np.maximum(high - low, 0.1 * np.median(high - low) + 1e-6)
    pull = np.abs(weights).max(axis=(0, 2)).astype("float64")
    moved = SMOOTHING[node.get_type_name()]
    step = span**moved / np.maximum(pull, 0.01 * pull.mean() + 1e-12) ** (1 - moved)
    step *= (span / step).max() / LEVELS
    start = low if product.convolves else mean - (mean - low) * LEVELS * step / span

    scaled = weights * step[:, None].astype("float32")
    unit = np.maximum(np.abs(scaled).max(axis=(1, 2), keepdims=True), 1e-30) / LARGEST_WEIGHT
    whole = np.rint(scaled / unit).astype("int8")
    # The bias restores what the levels start from, and makes the mean input's product exact.
    bias = weights.sum(axis=2) @ mean - (whole * unit).sum(axis=2) @ ((mean - start) / step)

    def constant(values: Any, *shape: int) -> Any:
        return ops.constant(np.asarray(values, "float32").reshape(shape))

    x, shape = node.input_value(0), list(node.input_value(0).get_shape())
    channels = (1, -1, 1, 1) if product.convolves else (*[1] * (len(shape) - 1), -1)
    limits = [constant(values, *channels) for values in (start, start + LEVELS * step)]
    levels = ops.fake_quantize(x, *limits, constant(0), constant(LEVELS), LEVELS + 1)
    stored = ops.constant(whole.reshape((*product.weights.shape, 1, 1)[:4]))
    kernel = ops.multiply(ops.convert(stored, "f32"), constant(unit, -1, 1, 1, 1))
    if product.convolves:
        result = ops.add(
            ops.convolution(levels, kernel, **node.get_attributes()), constant(bias, 1, -1, 1, 1)
        )
    else:
        # With AVX2, an 8-bit convolution is twice as fast as the same matrix product.
        row = ops.transpose(ops.reshape(levels, [1, 1, -1, shape[-1]], False), [0, 3, 1, 2])
        row = ops.convolution(row, kernel, [1, 1], [0, 0], [0, 0], [1, 1])
        row = ops.transpose(ops.add(row, constant(bias, 1, -1, 1, 1)), [0, 2, 3, 1])
        result = ops.reshape(row, [*shape[:-1], -1], False)
    node.output(0).replace(result.output(0))
