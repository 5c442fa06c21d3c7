import subprocess
import sys

import pytest

from tests.conftest import QUICK, ROOT


@pytest.mark.long
@pytest.mark.needs_64_bit
def test_no_test_that_is_listed_as_quick_was_renamed_or_marked_long():
    command = [sys.executable, "-m", "pytest", "--collect-only", "--quiet", "-m", "not long"]
    listed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert [name for name in QUICK if f"::{name}" not in listed] == []
