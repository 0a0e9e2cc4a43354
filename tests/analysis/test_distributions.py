import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import gammainc, ndtri

from monitor.analysis.distributions import normal_quantile, poisson_tail


@settings(max_examples=500)
@given(rate=st.floats(1e-12, 400), excess=st.floats(0, 30) | st.floats(0, 1e9))
def test_the_poisson_tail_is_scipys(rate, excess):
    (ours,) = poisson_tail(np.array([rate + excess]), np.array([rate]))
    assert ours == pytest.approx(gammainc(rate + excess, rate), rel=1e-7, abs=1e-290)


@given(st.floats(1e-20, 0.999))
def test_the_normal_quantile_is_scipys(chance):
    assert normal_quantile(np.array([chance])) == pytest.approx([ndtri(chance)], rel=1e-9, abs=1e-12)
