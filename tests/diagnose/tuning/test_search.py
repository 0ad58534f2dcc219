"""On simulated runs, whose true speeds and noise are known."""

import random

import pytest

from tfload.cli.output import render
from tfload.cli.reports import tune
from tfload.diagnose.tuning.search import Search
from tfload.diagnose.tuning.settings import ONEDNN, Settings
from tfload.diagnose.tuning.trial import OutOfTime, Trial, TrialError, steps_per_second
from tfload.runtime.cpus import Cpus

DEFAULT = Settings(16, 16)


class Simulated:
    """A run takes 10 s to start, and a turn of one that is alive 0.4 s."""

    def __init__(self, speed, noise, seed, drift, is_paired):
        self.speed, self.noise, self.draws, self.drift = speed, noise, random.Random(seed), drift
        self.is_paired, self.now, self.alive = is_paired, 0.0, {}

    def turn(self, settings, allowed):
        seconds = 0.4 if self.is_paired and str(settings) in self.alive else 10
        self.alive[str(settings)] = self.age = self.alive.get(str(settings), 0) + 1
        assert len(self.alive) <= 2
        self.now += min(seconds, allowed)
        if allowed < seconds:
            raise OutOfTime("Late")
        rate = (
            self.speed(settings or DEFAULT) * self.draws.lognormvariate(0, self.noise) * self.drift ** (self.now / 10)
        )
        return Trial(
            rate, "a.py:1", True, DEFAULT, (), False, "a.py", "2", Cpus(16, 16, 8, None, 1, "", 16), False, True
        )

    def close(self):
        self.alive.clear()


@pytest.fixture(params=["paired", "alone"])
def race(request):
    def run(speed, noise=0.0, limit=600, seed=0, drift=1.0):
        copies = Simulated(speed, noise, seed, drift, request.param == "paired")
        result = Search(copies, limit, len, lambda: copies.now).finish()
        assert copies.now <= limit + 1e-9
        return result

    return run


def test_gains_of_several_kinds_are_combined(race):
    def speed(settings):
        variables = settings.environment
        return (
            (1.3 if variables.get(ONEDNN) == "1" else 1)
            * (1.2 if settings.intra_op == 4 else 1)
            * (1.1 if "KMP_BLOCKTIME" in variables else 1)
        )

    assert race(speed).winner.speed == pytest.approx(1.3 * 1.2 * 1.1)


@pytest.mark.slow
@pytest.mark.parametrize("drift", [0.97, 1, 1.03])
def test_noise_and_drift_seldom_make_a_winner(race, drift):
    assert sum(race(lambda _: 1, 0.1, seed=seed, drift=drift).winner is not None for seed in range(100)) <= 10


@pytest.mark.slow
def test_a_real_gain_is_found_through_noise(race):
    results = [
        race(lambda settings: 1.25 if (settings.intra_op, settings.inter_op) == (1, 1) else 1, 0.05, seed=seed)
        for seed in range(100)
    ]
    assert sum(bool(result.winner) and result.winner.settings.inter_op == 1 for result in results) >= 85


@pytest.mark.parametrize("ageing", [0.9, 1.1])
def test_steps_that_change_speed_as_a_run_goes_on(ageing):
    copies = Simulated(
        lambda settings: ageing**copies.age * (1.15 if settings.environment.get(ONEDNN) else 1), 0, 0, 1, True
    )
    result = Search(copies, 600, len, lambda: copies.now).finish()
    assert result.winner.settings.environment == {ONEDNN: "1"}
    assert {round(row.speed, 2) for row in result.candidates} == {1, 1.15}


def test_a_few_slow_turns_do_not_lose_a_gain():
    def speed(settings):
        return (0.93 if copies.age <= 4 else 1.2) if settings.environment.get(ONEDNN) else 1

    copies = Simulated(speed, 0, 0, 1, True)
    assert Search(copies, 600, len, lambda: copies.now).finish().winner.settings.environment == {ONEDNN: "1"}


def test_a_gain_too_small_to_matter_keeps_the_default(race):
    result = race(lambda settings: 1 if settings == DEFAULT else 1.02)
    assert (result.winner, result.is_decided, result.profile_entry().settings) == (None, True, DEFAULT)


@pytest.mark.parametrize("limit", [15, 25, 75, 95])
def test_the_time_limit_holds_and_one_run_proves_nothing(race, limit):
    result = race(lambda settings: 1 if settings == DEFAULT else 2, limit=limit)
    assert bool(result.winner) == result.is_decided == (limit >= 65)
    assert "time limit" in render(tune.blocks(result, None))


def test_a_candidate_that_fails_is_shown_and_the_others_go_on(race):
    def speed(settings):
        if settings.inter_op == 1:
            raise TrialError("It hung")
        return 1 + (settings.intra_op == 1)

    result = race(speed)
    assert result.winner.settings.intra_op == 1
    assert "It hung." in render(tune.blocks(result, None))


def test_a_pause_is_left_out_and_bursts_are_not():
    assert steps_per_second([0.01] * 200 + [3], 0.6) == pytest.approx(100)
    assert steps_per_second([0.01] * 9 + [0.11], 0.6) == pytest.approx(50)
    assert steps_per_second([1, 1, 1, 1, 2], 0.6) == pytest.approx(5 / 6)
