from pathlib import Path

import pytest

from hmmc._native import host

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption("--rounds", type=int, default=1, help="seeds for each property test")


def pytest_generate_tests(metafunc):
    if "round_seed" in metafunc.fixturenames:
        metafunc.parametrize("round_seed", range(metafunc.config.getoption("rounds")))


@pytest.fixture(params=host.AVAILABLE_ISAS)
def isa(request):
    """Runs a test once per instruction set. Models built inside it use that set."""
    before = host.current_isa()
    host.use_isa(request.param)
    yield request.param
    host.use_isa(before)


@pytest.fixture
def each_isa():
    """For a test whose oracle is slow: `for _ in each_isa()` runs the loop's body on each set."""
    before = host.current_isa()
    yield lambda: map(host.use_isa, host.AVAILABLE_ISAS)
    host.use_isa(before)


@pytest.fixture(scope="session")
def data_dir():
    if not DATA.is_dir():
        pytest.skip("needs the published data sets in ../shared/data, which are not ours to ship")
    return DATA
