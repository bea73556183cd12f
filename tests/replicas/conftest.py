import pytest

from prowbot.model.clock import SystemClock
from tests.harness.replicas import fleet

__all__ = ["fleet"]


@pytest.fixture
def clock():
    return SystemClock()


@pytest.fixture
def database_kind():
    return "postgresql"
