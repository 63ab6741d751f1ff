import pytest
import statsmodels.api as sm
from hypothesis import settings

from tests.simulated import survey

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def anes():
    return sm.datasets.anes96.load_pandas().data


@pytest.fixture
def data():
    return survey()
