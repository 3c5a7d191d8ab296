"""The tiled convolution against the plain one, which test_layers.py holds to a loop."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from owtal_jax.core.layers import convolution

pytestmark = pytest.mark.usefixtures("exact_products")


def results(convolve, x, kernel, probe):
    """The output and both gradients, mapped over a first axis as DeNet's samples are."""
    output, pull_back = jax.vjp(jax.vmap(convolve, (0, None)), x, kernel)
    return output, *pull_back(probe.astype(output.dtype))


@pytest.mark.parametrize(
    ("width", "rows", "dtype", "tolerance"),
    [
        (3, 2, "float32", 2e-6),
        (3, 13, "float32", 2e-6),
        (15, 35, "float32", 2e-6),
        (21, 20, "float32", 2e-6),
        (3, 12, "bfloat16", 2e-2),
        (15, 32, "bfloat16", 1e-2),
    ],
)
def test_tiles_give_the_plain_output_and_gradients(width, rows, dtype, tolerance):
    rng = np.random.default_rng(0)
    shapes = [(2, 3, rows, 16), (width, 16, 8), (2, 3, rows, 8)]
    x, kernel, probe = (rng.normal(size=shape).astype("f4") for shape in shapes)
    run = jax.jit(results, static_argnums=0)
    tiled = run(convolution.tiled, jnp.asarray(x, dtype), kernel, probe)
    assert [array.dtype for array in tiled] == [dtype, dtype, "float32"]
    for got, want in zip(tiled, run(convolution.plain, x, kernel, probe), strict=True):
        assert np.linalg.norm(np.asarray(got, "f4") - want) < tolerance * np.linalg.norm(want)


@pytest.mark.parametrize(("platform", "is_plain"), [("cpu", False), ("cuda", True), ("tpu", True)])
def test_only_a_cpu_gets_tiles(platform, is_plain):
    shapes = [jax.ShapeDtypeStruct(shape, "f4") for shape in ((2, 32, 256), (15, 256, 256))]
    lowered = jax.jit(convolution.convolve).trace(*shapes).lower(lowering_platforms=(platform,))
    assert ("stablehlo.convolution" in lowered.as_text()) == is_plain
