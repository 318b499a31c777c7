import pytest

from bellfit import BellfitError
from bellfit.base.extras import require


def test_an_installed_module_is_returned():
    assert require("neural", "math").sqrt(4) == 2


def test_a_missing_module_names_the_install_command():
    with pytest.raises(BellfitError, match=r'package not_installed.*pip install "\.\[neural\]"'):
        require("neural", "not_installed")
