import pytest
from scipy.stats import fisher_exact

from monitor.reports.always_failing import chance_of_at_least


@pytest.mark.parametrize(
    ("count", "cases", "with_trait", "drawn"), [(3, 40, 3, 5), (5, 10, 10, 5), (8, 12, 9, 11), (300, 20_000, 5000, 900)]
)
def test_the_chance_is_that_of_fishers_exact_test(count, cases, with_trait, drawn):
    table = [[count, drawn - count], [with_trait - count, cases - with_trait - drawn + count]]
    expected = fisher_exact(table, alternative="greater").pvalue
    assert chance_of_at_least(count, cases, with_trait, drawn) == pytest.approx(expected, rel=1e-6)
