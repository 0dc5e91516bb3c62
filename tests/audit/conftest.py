import pytest

from .browser import CHROMIUM, Browser


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if CHROMIUM is None:
        pytest.skip("needs Chromium on the PATH")
    try:
        tab = Browser(tmp_path_factory.mktemp("profile"))
    except OSError:
        pytest.skip(f"{CHROMIUM} cannot be driven here")
    yield tab
    tab.close()
