"""`pytest -p skip_missing` skips what needs an absent package, where plain pytest would fail.

Wheels are tested this way, since the peers that we compare with do not install everywhere.
"""

import pytest

REQUIRED = {"hmmc", "numpy", "scipy", "tqdm"}


def skip_if_missing(error):
    while error is not None:
        name = error.name if isinstance(error, ModuleNotFoundError) else None
        if name and name.partition(".")[0] not in REQUIRED:
            pytest.skip(f"needs {name}", allow_module_level=True)
        error = error.__cause__


class Module(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            skip_if_missing(error)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except ImportError as error:
        skip_if_missing(error)
        raise


pytest_runtest_setup = pytest_runtest_call
