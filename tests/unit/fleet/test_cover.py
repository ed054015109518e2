import random
from itertools import combinations

import pytest

from tfrefit.fleet.cover import smallest_cover


def random_demands(seed, options=10, demands=16):
    chance = random.Random(seed)
    return [
        sum(1 << option for option in chance.sample(range(options), chance.randint(2, 4)))
        for _ in range(demands)
    ]


def brute_force(demands, options=10):
    for size in range(options + 1):
        for chosen in combinations([1 << option for option in range(options)], size):
            if all(demand & sum(chosen) for demand in demands):
                return size
    raise AssertionError("no cover")


def test_is_as_small_as_brute_force():
    for seed in range(300):
        demands = random_demands(seed)
        cover = smallest_cover(demands)
        assert all(demand & cover.options for demand in demands)
        assert (cover.options.bit_count(), cover.proven) == (brute_force(demands), True), seed


@pytest.mark.parametrize(("demands", "options"), [([], 0), ([0b110], 0b010), ([0b011, 0b110], 0b010)])
def test_small_cases(demands, options):
    assert smallest_cover(demands).options == options


def test_a_search_that_is_cut_short_still_covers_and_says_so(monkeypatch):
    monkeypatch.setattr("tfrefit.fleet.cover.BRANCH_LIMIT", 5)
    demands = random_demands(1, options=60, demands=200)
    cover = smallest_cover(demands)
    assert not cover.proven
    assert all(demand & cover.options for demand in demands)
