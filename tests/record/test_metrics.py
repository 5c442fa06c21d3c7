import numpy as np
import pytest

from eddl.record.metrics import measure


def measured(labels, predicted, benign=None, unseen=None):
    unseen = np.ones(len(labels), bool) if unseen is None else np.array(unseen, bool)
    return measure(np.array(labels), np.array(predicted), benign, unseen)


def test_a_worked_example():
    # Class 1 is benign. Of 4 benign apps, 1 is flagged. Of 6 malware apps, 3 are put in their
    # family, 2 in the wrong family, and 1 passes as benign.
    labels = [1, 1, 1, 1, 0, 0, 0, 2, 2, 2]
    guesses = [1, 1, 1, 0, 0, 0, 2, 2, 0, 1]
    unseen = [1, 0, 0, 1, 0, 0, 1, 0, 0, 0]
    assert measured(labels, guesses, benign=1, unseen=unseen) == pytest.approx(
        {
            "accuracy": 6 / 10,
            "unseen_accuracy": 1 / 3,
            "macro_f1": (4 / 7 + 6 / 8 + 2 / 5) / 3,
            "recall": 3 / 6,
            "precision": 3 / 4,
            "detection_accuracy": 8 / 10,
        }
    )


def test_two_classes_give_the_usual_recall_and_precision():
    metrics = measured([0, 0, 0, 1, 1, 1, 1], [0, 1, 1, 1, 1, 1, 0], benign=0)
    assert (metrics["recall"], metrics["precision"]) == (3 / 4, 3 / 5)
    assert metrics["detection_accuracy"] == metrics["accuracy"] == 4 / 7


def test_macro_f1_averages_the_classes_that_the_test_rows_have():
    assert measured([0, 0, 1], [0, 5, 1])["macro_f1"] == pytest.approx((2 / 3 + 1) / 2)


def test_what_is_undefined_is_null():
    assert measured([0, 1], [0, 0], benign=0)["precision"] is None
    assert measured([0, 1], [0, 0], unseen=[0, 0])["unseen_accuracy"] is None
    without_benign = measured([0, 1], [0, 1])
    assert {without_benign[key] for key in ("recall", "precision", "detection_accuracy")} == {None}
