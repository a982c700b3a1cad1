"""Statistical checks that infer a column's role in an A/B test's table from its values alone."""

from typing import Literal

import numpy as np
from scipy.special import chdtrc, fdtrc

from solvers.numerics.arrays import Floats, Ints
from solvers.tables.ab_tests.gathering import MOST_GROUPS, KeyedColumn

SIGNIFICANCE = 1e-3  # of each test
MANY = 10  # units in a row of totals, or in an arm
LEAST_CHANCE = 1e-12
_MOST_DAYS = 400  # rows of an arm that may be its days


def by_arm(groups: Ints, arms: Ints, weights: Floats | None = None) -> Floats:
    """Cross-tabulate rows by group and arm: return their counts, or the sums of their weights."""
    width = int(arms.max()) + 1
    sums = np.bincount(groups * width + arms, weights, (int(groups.max()) + 1) * width)
    return sums.reshape(-1, width).astype(float)


def is_grouping(keys: KeyedColumn, in_totals: bool) -> bool:
    """Return whether a column splits the rows into a few groups, as days or metric names do.

    Every row must have a whole number or a text. In a table of totals, a time may have fractions
    too, if the arms share its values.
    """
    count = len(keys.distinct)
    is_few = 1 < count <= min(MOST_GROUPS, len(keys.values) - 1)
    is_shared = in_totals and 2 * count <= len(keys.values)
    return is_few and keys.is_complete and (keys.is_whole or is_shared)


def nesting(keys: KeyedColumn, arms: Ints) -> Literal["many", "few"] | None:
    """Test whether a column looks like the ids of randomised units: each repeats in one arm only.

    Return "many" or "few" for the number of such ids in each arm, or None if the test fails. A few
    ids may occur in several arms, if they are far fewer than assigning each row at random would
    give.
    """
    is_given = ~np.isnan(keys.values)
    if not keys.is_whole or len(keys.distinct) == np.count_nonzero(is_given):
        return None
    codes, arms = keys.codes()[is_given], arms[is_given]
    sizes, some_arm = np.bincount(codes), np.empty(len(keys.distinct), dtype=arms.dtype)
    some_arm[codes] = arms
    is_mixed = np.bincount(codes[arms != some_arm[codes]], minlength=len(sizes)) > 0
    rows = np.bincount(arms, minlength=int(arms.max(initial=0)) + 1)
    pure = np.bincount(some_arm[~is_mixed], minlength=len(rows))
    pure_rows = np.bincount(some_arm[~is_mixed], sizes[~is_mixed], len(rows))
    if len(rows) < 2 or pure.min() < 2 or (2 * pure_rows <= rows).any():
        return None
    size, count = np.unique(sizes, return_counts=True)
    chance = 1 - ((rows / rows.sum()) ** size[:, None]).sum(axis=1)  # of being mixed
    expected, mixed = count @ chance, int(is_mixed.sum())
    deviation = np.sqrt(abs(count @ (chance * (1 - chance))))
    if expected < 2 or 2 * mixed > expected or expected - mixed < 3 * deviation:
        return None
    if pure.min() >= MANY:
        return "many"
    return None if mixed or np.median(sizes) < 2 else "few"


def correlates_with_counts(keys: KeyedColumn, counts: Floats | None) -> bool:
    """Return whether a column's correlation with the rows' counts of units is above 0.7.

    Such a column holds another total, and so must not be mistaken for unit ids.
    """
    if counts is None or keys.fault or not keys.is_complete:
        return False
    with np.errstate(all="ignore"):
        return bool(np.corrcoef(keys.values, counts)[0, 1] > 0.7)


def fits_as_probability(chances: Floats, arms: Ints, precision: float = np.inf) -> bool:
    """Return whether `chances` could be the probabilities with which rows got their own arms.

    With the true probabilities p, each arm's sum of 1/p is near the number of rows. The sums'
    standard errors must also be at most `precision` times that number, or the check would pass
    anything.
    """
    if not (chances.min() >= LEAST_CHANCE and chances.max() <= 1):
        return False
    sums = np.bincount(arms, 1 / chances)
    errors = np.sqrt(np.bincount(arms, (1 - chances) / chances**2))
    if errors.max() > precision * len(arms):
        return False
    return bool((np.abs(sums - len(arms)) <= 4 * errors + 0.01 * len(arms)).all())


def as_probability(values: Floats, arms: Ints) -> Floats | None:
    """Read a column as assignment probabilities, and return each row's chance of its own arm.

    With two arms, the column may instead hold the chance of one fixed arm. Return None if no
    reading fits the arms that were assigned.
    """
    readings = [values]
    if arms.max() == 1:
        readings += [np.where(arms == arm, values, 1 - values) for arm in (1, 0)]
    fitting = [chances for chances in readings if fits_as_probability(chances, arms)]
    return max(fitting, key=lambda chances: float(np.log(chances).sum()), default=None)


def has_balanced_weights(chances: Floats, arms: Ints, counts: Floats | None) -> bool:
    """Return whether all arms have about the same sum of inverse assignment probabilities.

    That holds for the true probabilities, even if the table leaves out some of the test's arms.
    """
    units = 1 if counts is None else counts
    sums = np.bincount(arms, units / chances)
    errors = np.sqrt(np.bincount(arms, units / chances**2))
    return bool((np.abs(sums - sums.mean()) <= 5 * errors.max() + 0.05 * sums.mean()).all())


def predicts_arms(chances: Floats, arms: Ints) -> bool:
    """Return whether these probabilities explain the assigned arms better than a fixed split does.

    The likelihood ratio must be over about 20.
    """
    rows = np.bincount(arms)
    return bool(np.log(chances).sum() - rows @ np.log(rows / rows.sum()) > 3)


def split_differs(units: Floats) -> bool:
    """Test whether the traffic split differs between groups, by χ² on group × arm counts."""
    units = units[units.sum(axis=1) > 0][:, units.sum(axis=0) > 0]
    if min(units.shape) < 2:
        return False
    expected = np.outer(units.sum(axis=1), units.sum(axis=0)) / units.sum()
    degrees = (len(units) - 1) * (units.shape[1] - 1)
    return bool(chdtrc(degrees, ((units - expected) ** 2 / expected).sum()) < SIGNIFICANCE)


def is_outcome(keys: KeyedColumn, arms: Ints, results: Floats) -> bool:
    """Return whether a column looks like another outcome of the test, rather than a time period.

    One sign is that the results are always 0 at one of its values. A column of 0 and 1 is also
    taken for an outcome, unless every arm has both values and their odds differ more than fourfold
    between arms.
    """
    codes, is_nonzero = keys.codes(), np.nan_to_num(results) != 0
    sizes, hits = np.bincount(codes), np.bincount(codes, is_nonzero)
    if ((hits == 0) & (sizes * is_nonzero.mean() > 20)).any():
        return True
    if keys.distinct.tolist() != [0, 1]:
        return False
    units = by_arm(codes, arms)
    with np.errstate(divide="ignore", invalid="ignore"):
        return not np.log(4) < np.ptp(np.log(units[0] / units[1])) < np.inf


def is_frequency_table(results: Floats, arms: Ints) -> bool:
    """Return whether the rows form a frequency table, with a row for each arm and possible result.

    An example is a row with `converted` 1 and a row with `converted` 0 for each arm.
    """
    if len(arms) > MOST_GROUPS or np.isnan(results).any():
        return False
    values, codes = np.unique(results, return_inverse=True)
    rows = by_arm(codes, arms)
    if len(values) < 2:
        return False
    if values.tolist() == [0, 1]:  # perhaps once for each day
        return bool((rows == rows[0]).all())
    return bool(rows.max() == 1 and rows.all(axis=1).mean() > 0.6)


def could_be_frequencies(counts: Floats) -> bool:
    """Return whether a column's numbers could be the counts in a frequency table of results."""
    are_many = counts.min() >= 0 and counts.max() >= MANY
    return bool(are_many and len(counts) <= _MOST_DAYS and not _are_serial(counts))


def _are_serial(numbers: Floats) -> bool:
    """Return whether the numbers all differ and leave few gaps, as row numbers do."""
    return bool(len(np.unique(numbers)) == len(numbers) > np.ptp(numbers) / 1.2)


def could_be_metrics(units: Floats, results: Floats, is_text: bool) -> bool:
    """Return whether groups of rows of totals could be different metrics on the same units.

    `units` and `results` are summed by group and arm. The answer is yes if all groups have the same
    unit counts. If the groups have text labels, it is also yes for close counts with different
    rates, or for a funnel, in which one group's results are another's units.
    """
    if (units == units[0]).all():
        return True
    rates = results.sum(axis=1) / np.maximum(units.sum(axis=1), 1)
    are_alike = np.allclose(units, units[0], rtol=0.05) and rates.max() > 1.5 * rates.min()
    is_funnel = len(units) <= 20 and (units[:, None] == results[None]).all(axis=2).any()
    return is_text and bool(are_alike or is_funnel)


def subtotal(counts: Floats, results: Floats) -> int | None:
    """Return the group whose units and results equal the sums of all the other groups, or None.

    There must be at least two other groups.
    """
    is_sum = np.isclose(2 * counts, counts.sum()) & np.isclose(2 * results, results.sum())
    return int(is_sum.argmax()) if len(counts) > 2 and is_sum.any() and results.any() else None


def interacts_with_arm(groups: Ints, arms: Ints, results: Floats) -> bool:
    """Test whether groups and arms interact in their effect on the results, by an F test.

    They do if the groups are numbered anew in each arm, so that store 7 of one arm is not store 7
    of another.
    """
    is_given = ~np.isnan(results)
    groups, arms, results = groups[is_given], arms[is_given], results[is_given]
    if not len(results) or (rows := by_arm(groups, arms)).min() < 2:
        return False
    means = by_arm(groups, arms, results) / rows
    within = np.sum((results - means[groups, arms]) ** 2) / (len(results) - rows.size)
    own = means - means.mean(axis=0) - means.mean(axis=1, keepdims=True) + means.mean()
    degrees = (len(rows) - 1) * (rows.shape[1] - 1)
    if not (degrees and within):
        return False
    ratio = np.sum(own**2) / np.mean(1 / rows) / degrees / within
    return bool(ratio > 2 and fdtrc(degrees, len(results) - rows.size, ratio) < SIGNIFICANCE / 10)


def could_count_units(counts: Floats, results: Floats, arms: Ints) -> bool:
    """Return whether a column of whole numbers could be the number of units in each row."""
    rows, is_given = np.bincount(arms), ~np.isnan(results)
    if counts.min() < 0 or np.median(counts) < MANY or not is_given.all():
        return False
    if rows.max() == 1:
        return True
    if _are_serial(counts):
        return False
    is_rate = results.min() >= 0 and results.max() <= 1
    is_conversions = not (results % 1).any() and results.min() >= 0 and (results <= counts).all()
    means = np.bincount(arms, counts) / rows
    error = np.sqrt(np.mean((counts - means[arms]) ** 2) * 2 / rows.min())
    if np.ptp(means) > max(0.1 * means.min(), 4 * error) and rows.max() <= _MOST_DAYS:
        return True  # a split that is uneven, which would pass for an effect
    if is_rate:
        return bool(rows.max() <= _MOST_DAYS and np.median(counts) >= 10 * MANY)
    # Totals rise and fall with their counts.
    rates = results / np.maximum(counts, 1)
    is_steadier = _relative_deviation(rates, arms) < 0.9 * _relative_deviation(results, arms)
    is_level = _relative_deviation(counts, arms) < 0.1 and rows.max() <= _MOST_DAYS
    return bool(is_conversions and (is_steadier or is_level or rows.max() < 5))


def grow_with_counts(values: Floats, counts: Floats) -> bool:
    """Return whether values grow with the rows' unit counts, as sums do and means do not."""
    together = np.zeros(len(values), dtype=np.int64)
    rates = values / np.maximum(counts, 1)
    return _relative_deviation(rates, together) < 0.7 * _relative_deviation(values, together)


def _relative_deviation(values: Floats, arms: Ints) -> float:
    """Return the coefficient of variation of the values within the arms."""
    means = (np.bincount(arms, values) / np.bincount(arms))[arms]
    return float(np.sqrt(np.mean((values - means) ** 2) / max(float(np.mean(means**2)), 1e-100)))


def could_be_cumulative(counts: Floats, arms: Ints, days: KeyedColumn | None) -> bool:
    """Return whether the rows' unit counts look like running totals.

    They do if they only grow, in step in all the arms, and by more than traffic tends to.
    """
    times = np.zeros(len(arms)) if days is None else days.ranks()
    series = [np.flatnonzero(arms == arm) for arm in range(int(arms.max()) + 1)]
    series = [rows[np.lexsort((times[rows], counts[rows]))] for rows in series]
    if min(len(np.unique(counts[rows])) for rows in series) < 3:
        return False
    has_tripled = all(counts[rows[-1]] >= 2.8 * counts[rows[0]] for rows in series)
    if days is None:
        return has_tripled
    orders = [times[rows] for rows in series]
    in_time = [counts[rows[np.argsort(times[rows], kind="stable")]] for rows in series]
    if all(map(_only_grows, in_time)):
        return has_tripled or min(map(len, orders)) >= 6
    # Dates such as 31/01 and 01/02 sort out of order. Devices and countries differ in size too,
    # but their labels have no digits.
    is_time = days.is_dates or all(any(map(str.isdigit, text)) for text in days.labels())
    is_in_step = all(np.array_equal(order, orders[0]) for order in orders)
    return has_tripled and days.has_texts and is_time and is_in_step


def _only_grows(counts: Floats) -> bool:
    """Return whether a series grows steadily. One step in ten may be a small correction."""
    is_steady = np.mean(np.diff(counts) >= 0) > 0.9 and (counts[1:] >= 0.95 * counts[:-1]).all()
    return bool(is_steady and counts[-1] > 1.1 * counts[0])


def is_overdispersed(counts: Floats, conversions: Floats, arms: Ints) -> bool:
    """Test whether conversion rates vary between an arm's rows by more than binomial chance."""
    rates = (np.bincount(arms, conversions) / np.maximum(np.bincount(arms, counts), 1))[arms]
    surprises = (conversions - counts * rates) ** 2 / np.maximum(counts * rates * (1 - rates), 1)
    degrees = len(arms) - int(arms.max()) - 1
    return degrees > 0 and bool(chdtrc(degrees, surprises.sum()) < SIGNIFICANCE)
