import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from visado.stats.average_precision import Matches, plain_precision
from visado.stats.box_metrics import BOX_METRICS, MatchedBoxes
from visado.stats.estimate import Sampling
from visado.stats.proportions import clopper_pearson

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
NONE = np.empty(0, int)


def found_first(images, hits):
    """A class with a box in each of these images. Some are found, and nothing else is."""
    images = np.asarray(images, int)
    return Matches(images[:hits], [np.arange(hits)] * 10, [NONE] * 10, images)


def estimate(name, classes, class_name=None, clusters=None):
    names = tuple("abcde"[: len(classes)])
    sample = MatchedBoxes(100, classes, sampling=Sampling(clusters=clusters), classes=names)
    return BOX_METRICS[name].estimate(sample, class_name)


def test_influence_is_the_derivative_of_scikit_learns_average_precision():
    random = np.random.RandomState(0)
    image, kind = random.randint(8, size=60), random.choice(["hit", "false", "crowd"], 60)
    true_image = np.append(image[kind == "hit"], random.randint(8, size=5))
    matches = Matches(image, [np.flatnonzero(kind == "hit")], [np.flatnonzero(kind == "crowd")], true_image)

    def weighted(weights):
        own, counted = weights[image], kind != "crowd"
        among_found = average_precision_score(
            (kind == "hit")[counted], -np.arange(60)[counted], sample_weight=own[counted]
        )
        return among_found * own[kind == "hit"].sum() / weights[true_image].sum()

    slopes = [(weighted(1 + 1e-6 * step) - weighted(np.ones(8))) / 1e-6 for step in np.eye(8)]
    assert plain_precision(matches, range(1), np.arange(8), 8)[1] == pytest.approx(slopes, abs=1e-5)


def test_a_hit_gains_nothing_from_its_own_cluster():
    # In order of score: hit, hit, false, hit, hit. The others' precision is 0, 0, 2/3 and 2/3.
    matches = Matches(np.array([0, 0, 1, 2, 2]), [np.array([0, 1, 3, 4])], [NONE], np.array([0, 0, 2, 2]))
    assert plain_precision(matches, range(1), np.arange(3), 3)[0] == pytest.approx(1 / 3)


def test_a_lone_cluster_with_a_false_alarm_proves_no_precision():
    matches = Matches(np.zeros(2, int), [np.array([0])], [NONE], np.zeros(1, int))
    assert plain_precision(matches, range(1), np.arange(1), 1)[0] == 0


@pytest.mark.parametrize(("hits", "boxes"), [(1, 1), (20, 20), (80, 100), (0, 10)])
def test_with_no_false_alarm_the_bounds_are_nearly_clopper_pearsons(hits, boxes):
    found, exact = (
        estimate("ap50", [found_first(range(boxes), hits)], "a"),
        clopper_pearson(hits, boxes, 0.95),
    )
    assert exact.low - 0.015 < found.low <= exact.low
    assert exact.high - 1e-9 <= found.high < exact.high + 0.015


def test_a_class_with_one_box_leaves_its_share_of_the_mean_in_doubt():
    found = estimate("map50", [found_first(range(100), 100)] * 3 + [found_first([7], 1)])
    assert found.value == 1
    assert 0.7 < found.low < (3 + 0.025) / 4


def test_classes_that_fail_on_the_same_images_are_no_surer_than_one():
    one, four = (estimate("map50", [found_first(range(100), 70)] * count) for count in (1, 4))
    assert four.low == pytest.approx(one.low, abs=0.01)


def test_a_class_with_no_true_box_is_undefined_and_left_out():
    classes = [found_first(range(50), 40), found_first([], 0)]
    assert np.isnan(estimate("ap50", classes, "b")).all()
    assert estimate("map50_95", classes) == pytest.approx(estimate("ap50", classes, "a"))
