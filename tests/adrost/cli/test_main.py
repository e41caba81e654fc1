import subprocess
import sys


def test_importing_the_cli_loads_no_heavy_library():
    code = "import sys, adrost.cli.main; assert not {'numba', 'starlette', 'matplotlib'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-P", "-c", code]).returncode == 0
