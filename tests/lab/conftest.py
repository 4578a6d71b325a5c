"""A test marked `sealed` is run again inside a sealed lab of its own, where it may build a network."""

import pytest

from weirgate.topologies.seal import is_sealed, run_sealed


def run_inside(arguments, tell):
    return int(
        pytest.main(["-q", "-p", "no:cacheprovider", "--no-header", "--capture=no", "-r", "N", *arguments])
    )


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not pyfuncitem.get_closest_marker("sealed") or is_sealed():
        return None
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(pyfuncitem.config.rootpath)
        patch.setenv("PYTHONPATH", str(pyfuncitem.config.rootpath))
        assert run_sealed(f"{__name__}:run_inside", [pyfuncitem.nodeid], print) == 0, (
            "see the captured output"
        )
    return True
