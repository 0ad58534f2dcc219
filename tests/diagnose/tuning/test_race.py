"""On simulated runs, whose true speeds and noise are known."""

import random

import pytest

from tfload.diagnose.tuning import report
from tfload.diagnose.tuning.race import Race
from tfload.diagnose.tuning.settings import ONEDNN, Settings
from tfload.diagnose.tuning.trial import OutOfTime, Trial, TrialError, steps_per_second
from tfload.resources.cpus import Cpus

DEFAULT = Settings(16, 16)


def race(speed, noise=0.0, limit=600, seed=0, drift=1.0):
    now, draws = [0.0], random.Random(seed)

    def run(settings, allowed):
        now[0] += min(10, allowed)
        if allowed < 10:
            raise OutOfTime("Late")
        rate = speed(settings or DEFAULT) * draws.lognormvariate(0, noise) * drift ** (now[0] / 10)
        return Trial(
            rate, "a.py:1", True, DEFAULT, (), False, "a.py", "2", Cpus(16, 16, 8, None, 1, "", 16), False, True
        )

    result = Race(run, limit, lambda: now[0]).finish()
    assert now[0] <= limit
    return result


def test_gains_of_several_kinds_are_combined():
    def speed(settings):
        variables = settings.environment
        return (
            (1.3 if variables.get(ONEDNN) == "1" else 1)
            * (1.2 if settings.intra_op == 4 else 1)
            * (1.1 if "KMP_BLOCKTIME" in variables else 1)
        )

    assert race(speed).winner.gain == pytest.approx(1.3 * 1.2 * 1.1)


@pytest.mark.parametrize("drift", [0.97, 1, 1.03])
def test_noise_and_drift_seldom_make_a_winner(drift):
    assert sum(race(lambda _: 1, 0.1, seed=seed, drift=drift).winner is not None for seed in range(200)) <= 20


def test_a_real_gain_is_found_through_noise():
    results = [
        race(lambda each: 1.25 if (each.intra_op, each.inter_op) == (1, 1) else 1, 0.05, seed=seed)
        for seed in range(100)
    ]
    assert sum(bool(each.winner) and each.winner.settings.inter_op == 1 for each in results) >= 85


def test_a_gain_too_small_to_matter_keeps_the_default():
    result = race(lambda each: 1 if each == DEFAULT else 1.02)
    assert (result.winner, result.is_decided, report.entry(result).settings) == (None, True, DEFAULT)


@pytest.mark.parametrize("limit", [15, 25, 45, 65, 95, 130])
def test_the_time_limit_holds_and_one_run_proves_nothing(limit):
    result = race(lambda each: 1 if each == DEFAULT else 2, limit=limit)
    assert bool(result.winner) == result.is_decided == (limit >= 65)
    assert "time limit" in "\n".join(report.lines(result, None))


def test_a_candidate_that_fails_is_shown_and_the_others_go_on():
    def speed(settings):
        if settings.inter_op == 1:
            raise TrialError("It hung")
        return 1 + (settings.intra_op == 1)

    result = race(speed)
    assert result.winner.settings.intra_op == 1
    assert "It hung." in "\n".join(report.lines(result, None))


def test_a_pause_is_left_out_and_bursts_are_not():
    assert steps_per_second([0.01] * 200 + [3]) == pytest.approx(100)
    assert steps_per_second(([0.01] * 9 + [0.11]) * 15) == pytest.approx(50)
    assert steps_per_second([1, 1, 1, 1, 2]) == pytest.approx(5 / 6)
