import pytest

from retain.training import metrics

MATRIX = [[0.8, 0.3, 0.1], [0.9, 0.7, 0.4], [0.5, 0.6, 1.0]]


def test_metrics_of_a_matrix_worked_by_hand():
    assert metrics.final_score(MATRIX) == pytest.approx(0.7)
    assert metrics.backward_transfer(MATRIX) == pytest.approx((-0.3 - 0.1) / 2)
    assert metrics.forgetting(MATRIX) == pytest.approx((0.4 + 0.1) / 2)
    assert metrics.forward_transfer(MATRIX, [0.9, 0.1, 0.1]) == pytest.approx((0.2 + 0.3) / 2)


def test_forgetting_of_an_error_is_its_rise():
    assert metrics.forgetting([[0.6, 0.9], [1.0, 0.7]], False) == pytest.approx(0.4)


def test_one_task_has_no_forgetting_to_measure():
    assert metrics.forgetting([[0.9]]) is None
    assert metrics.backward_transfer([[0.9]]) is None
    assert metrics.forward_transfer([[0.9]], [0.1]) is None


def test_stream_statistics():
    statistics = metrics.stream_statistics(9, [5, 1, 3, 2, 4])
    assert statistics == pytest.approx(
        {"initial": 9, "mean": 3, "std": 2**0.5, "min": 1, "q1": 2, "median": 3, "q3": 4, "max": 5}
        | {"count": 5}
    )
