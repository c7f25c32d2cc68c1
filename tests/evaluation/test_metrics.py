from itertools import permutations

import numpy as np
import pytest
import torch
from scipy.stats import ttest_rel
from sklearn.metrics import label_ranking_average_precision_score, ndcg_score, top_k_accuracy_score

import dmhant
from dmhant.data.batches import batch_of
from dmhant.data.cascades import Cascades
from dmhant.data.context import Context
from dmhant.data.prepared import Prepared
from dmhant.data.splits import Splits
from dmhant.evaluation import Ranks, evaluate, paired_differences, ranks_of
from dmhant.evaluation.evaluator import Evaluator
from dmhant.evaluation.metrics import MISS
from dmhant.training.config import load_config


def test_a_hand_worked_case():
    scores = [[9, 8, 7, 6, 5], [9, 8, 7, 6, 5], [1, 1, 1, 0, 1]]
    # Ranks: 1; 3 once user 1 is left out; and 1, 2 or 3 by lot.
    found = evaluate(scores, [1, 3, 2], [[0], [1], [0]], cutoffs=[1, 2, 3])
    assert found == pytest.approx(
        {
            "targets": 3,
            "hits@1": (1 + 0 + 1 / 3) / 3,
            "hits@2": (1 + 0 + 2 / 3) / 3,
            "hits@3": 1,
            "map@1": (1 + 0 + 1 / 3) / 3,
            "map@2": (1 + 0 + 1.5 / 3) / 3,
            "map@3": (1 + 1 / 3 + (11 / 6) / 3) / 3,
        }
    )


def test_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    scores, targets = rng.normal(size=(200, 60)), rng.integers(60, size=200)
    found = evaluate(scores, targets, [[]] * 200, cutoffs=[10, 60])
    assert found["hits@10"] == pytest.approx(top_k_accuracy_score(targets, scores, k=10, labels=range(60)))
    assert found["map@60"] == pytest.approx(
        label_ranking_average_precision_score(np.eye(60)[targets], scores)
    )


def test_ndcg_and_mrr_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    scores, targets = rng.normal(size=(200, 60)), rng.integers(60, size=200)
    truth, tied = np.eye(60)[targets], scores.round(1)
    found = ranks_of(tied, targets, [[]] * 200).figures(["NDCG@7", "ndcg", "ndcg@999999999999"])
    assert found["ndcg@7"] == pytest.approx(ndcg_score(truth, tied, k=7))
    assert found["ndcg"] == found["ndcg@999999999999"] == pytest.approx(ndcg_score(truth, tied))
    assert ranks_of(scores, targets, [[]] * 200).figures("mrr")["mrr"] == pytest.approx(
        label_ranking_average_precision_score(truth, scores)
    )


def test_a_miss_counts_nothing_even_without_a_cut_off():
    ranks = Ranks(np.array([MISS, MISS]), np.zeros(2, int), np.zeros(2, int))
    assert ranks.figures("mrr,ndcg,hits@3") == {"targets": 2, "mrr": 0, "ndcg": 0, "hits@3": 0}


@pytest.mark.parametrize("name", ["hits", "hits@0", "recall@5", "map@-1", "ndcg@1.5", ","])
def test_an_unknown_metric_is_refused(name):
    with pytest.raises(dmhant.ConfigError, match="There are hits@K"):
        Ranks(*np.zeros((3, 1), int)).figures(name)


def test_ties_count_as_the_mean_over_all_orders():
    scores = np.array([2.0, 1, 1, 1, 0])
    broken = [evaluate([scores + np.array(order) / 10], [2], [[]], [3]) for order in permutations(range(5))]
    for name, value in evaluate([scores], [2], [[]], [3]).items():
        assert value == pytest.approx(np.mean([metrics[name] for metrics in broken]))


@pytest.mark.parametrize("constant", [0.0, -np.inf])
def test_a_constant_scorer_gets_exactly_chance(constant):
    found = evaluate(np.full((1, 203), constant), [7], [[0, 1, 2]])
    assert (found["hits@10"], found["hits@100"]) == (10 / 200, 100 / 200)
    assert found["map@10"] == pytest.approx(sum(1 / rank for rank in range(1, 11)) / 200)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, np.nan, 1]], [1], [[0]]), "NaN"),
        (([[0, 1, np.nan]], [1], [[0]]), "NaN"),
        (([[0, 1]], [1], [[1]]), "already in its prefix"),
        (([[0, 1]], [2], [[0]]), "from 0 to 1"),
        (([[0, 1]], [1], [[-1]]), "from 0 to 1"),
        (([[0, 1]], [1, 0], [[0]]), "one row of scores"),
    ],
)
def test_bad_scores_are_refused(arguments, message):
    with pytest.raises(dmhant.DataError, match=message):
        ranks_of(*arguments)


def test_both_accountings_by_hand():
    cascades = Cascades.of([[0, 2], [1, 3, 0], [3, 2, 1, 0]])
    context = Context(4, np.zeros((2, 0), int), cascades, max_length=4, end_symbol=True, repeat_last=True)
    data = Prepared(
        dmhant.load_dataset([range(4)]), Splits(*[cascades] * 3), context, np.zeros(0), context.edges, ""
    )
    evaluator = Evaluator(data, "test", "cpu", live=False)
    # As published: 0 2 2 end | 1 3 0 0 | 3 2 1 0.
    assert evaluator.batches[0].targets.tolist() == [2, 4, 3, 0, 2, 1, 0]
    ranks = evaluator.ranks(lambda _: [torch.tensor([[4.0, 3, 2, 1, 2.5]] * 7)])
    assert ranks["users"].better.tolist() == [1, 2, 0, 2, 1, 0]
    assert ranks["published"].better[:7].tolist() == [2, 1, 3, 0, 3, 1, 0]
    assert ranks["published"].cascade[7:].tolist() == [0, 1]
    assert ranks["published"].metrics([10])["hits@10"] == pytest.approx(7 / 9)
    with pytest.raises(dmhant.DataError, match="NaN"):
        evaluator.ranks(lambda _: [torch.tensor([[4.0, 3, 2, 1, np.nan]] * 7)])
    with pytest.raises(dmhant.DataError, match="6 rows of scores for 7"):
        evaluator.ranks(lambda _: [torch.ones(6, 4)])
    assert list(evaluator.ranks(lambda _: [torch.ones(7, 4)])) == ["users"]


@pytest.mark.parametrize(
    ("name", "users", "published"),
    [
        ("douban", 5428, 5775),
        ("android", 1220, 1354),
        ("christianity", 389, 507),
        ("twitter", 1662, 1662),
        ("twitter-large", 7861, 8543),
    ],
)
def test_the_benchmarks_have_the_published_targets(benchmarks, name, users, published):
    data = Prepared.of(dmhant.load_dataset(**load_config(name).data.model_dump()))
    batch = batch_of(data.splits.test, data.context)
    assert (batch.host_targets < data.context.n_users).sum() == users
    assert len(batch.rows) + data.context.endings(data.splits.test)[0].sum() == published


def p_of(first, second):
    return paired_differences(first, second, draws=1, metrics="mrr")["mrr"]["p"]


def test_with_one_target_per_cascade_p_is_the_paired_t_tests():
    first, second = np.random.default_rng(0).integers([[8], [12]], size=(2, 50))
    found = p_of(*(Ranks(better, 0 * better, np.arange(50)) for better in (first, second)))
    assert found == pytest.approx(ttest_rel(1 / (first + 1), 1 / (second + 1)).pvalue)


def test_equally_good_models_rarely_differ_however_uneven_the_cascades():
    rng, false_alarms = np.random.default_rng(0), 0
    for _ in range(400):
        cascade = np.repeat(np.arange(40), rng.lognormal(1.5, 1.2, 40).astype(int) + 1)
        sides = [Ranks(rng.poisson(rng.uniform(0, 6, 40)[cascade]), 0 * cascade, cascade) for _ in range(2)]
        false_alarms += p_of(*sides) < 0.05
    assert 5 <= false_alarms <= 28


def test_few_cascades_or_scattered_seeds_prove_nothing():
    def ranks(rank, n):
        return Ranks(np.full(n, rank), np.zeros(n, int), np.arange(n))

    assert [p_of(ranks(0, n), ranks(1, n)) for n in (1, 3, 11)] == [1, 0.25, 2**-10]
    assert p_of(ranks(1, 99), ranks(1, 99)) == 1
    assert p_of([ranks(0, 99), ranks(2, 99), ranks(3, 99)], ranks(1, 99)) > 0.5


def test_intervals_resample_whole_cascades():
    wins = np.repeat(np.arange(20) % 2, 50)
    tied = np.zeros(1000, int)

    def interval(cascade):
        found = paired_differences(Ranks(500 * wins, tied, cascade), Ranks(tied + 500, tied, cascade))[
            "hits@10"
        ]
        assert found["difference"] == 0.5
        return found["high"] - found["low"]

    assert interval(np.arange(1000)) == pytest.approx(2 * 1.96 * 0.5 / 1000**0.5, rel=0.15)
    assert interval(np.arange(1000) // 50) == pytest.approx(2 * 1.96 * 0.5 / 20**0.5, rel=0.15)
    with pytest.raises(dmhant.DataError, match="same targets"):
        paired_differences(Ranks(tied, tied, tied), Ranks(tied, tied, wins))
