"""The cover and the chooser, on times that follow a formula."""

import json
import math

import numpy as np
import pytest

from kernelsweep.results.chooser import Extent, LearntChooser
from kernelsweep.search.forecast import Forecast
from kernelsweep.search.learning import Example, cover, learn

TILES = [(64, 64), (128, 64), (128, 128), (128, 192), (128, 256)]
CONFIGS = [("tiled", dict(BM=bm, BN=bn)) for bm, bn in TILES]


def waves(shape, tile):
    return math.ceil(math.ceil(shape["m"] / tile[0]) * math.ceil(shape["n"] / tile[1]) / 132)


def product_time(shape, tile):
    step = (tile[0] * tile[1] + 40 * sum(tile)) / 4e6
    return 3 + waves(shape, tile) * (shape["k"] + 200) * step


def product_features(shape, tile):
    return dict(waves=waves(shape, tile), steps=waves(shape, tile) * shape["k"])


def fraction_of_best(time_of, features_of, known=150, **forecasts):
    rng = np.random.default_rng(0)
    shapes = [
        {name: int(2 ** rng.uniform(5, 13)) for name in "mnk"}
        | dict(order=str(rng.choice([*"ab"])))
        for _ in range(350)
    ]
    extent = Extent.of(shapes[:150])

    def example(shape, noise):
        times = [time_of(shape, tile) * rng.lognormal(0, noise) for tile in TILES]
        declared = [features_of(shape, tile) for tile in TILES]
        return Example(extent.features(shape), dict(enumerate(declared)), dict(enumerate(times)))

    learnt = learn(extent, CONFIGS, [example(shape, 0.02) for shape in shapes[:known]], forecasts)
    stored = LearntChooser.from_rows(json.loads(json.dumps(learnt.to_rows()[::-1])))
    return math.exp(-np.mean([example(shape, 0).loss(stored) for shape in shapes[150:]]))


def test_declared_features_find_the_tile_with_a_full_last_wave():
    informed = fraction_of_best(product_time, product_features)
    assert informed > 0.997 and informed > fraction_of_best(product_time, lambda *_: {}) > 0.93


@pytest.mark.parametrize(
    "favours_first",
    [
        lambda shape: shape["m"] * shape["n"] > 300_000,
        lambda shape: shape["n"] % 4 == 0,
        lambda shape: shape["order"] == "a" and shape["k"] < 500,
    ],
)
def test_the_tree_finds_thresholds_alignments_and_texts(favours_first):
    def time_of(shape, tile):
        return shape["k"] * (1 if tile == TILES[0 if favours_first(shape) else 3] else 2)

    assert fraction_of_best(time_of, lambda *_: {}) > 0.98


def test_a_cover_takes_what_adds_speed_or_alone_serves_a_shape():
    never = math.inf
    times = np.array([[1, 1.001, 3, never], [1, 0.9999, 3, never], [3, 3, 1, 9], [never] * 3 + [5]])
    assert sorted(cover(times, 4)) in ([0, 2, 3], [1, 2, 3])
    assert len(cover(times, 1)) == 1
    assert cover(np.full((2, 2), never), 4) == []


def test_a_forecast_serves_members_that_have_too_few_shapes_for_weights_of_their_own():
    def features(shape, tile):
        step = tile[0] * tile[1] + 40 * sum(tile)
        return {name: each * step for name, each in product_features(shape, tile).items()}

    forecast = Forecast({"1": 3, "waves": 200 / 4e6, "steps": 1 / 4e6})
    alone = fraction_of_best(product_time, features, known=6)
    assert fraction_of_best(product_time, features, known=6, tiled=forecast) > max(alone, 0.99)


def test_one_shape_is_enough_to_learn_from():
    extent = Extent.of([dict(n=8)])
    example = Example(extent.features(dict(n=8)), {0: {}, 1: {}}, {0: 2.0, 1: 1.0})
    assert learn(extent, CONFIGS[:2], [example]).order(example.features, example.declared) == [1, 0]
    assert extent.distance(dict(n=32)) == 2
