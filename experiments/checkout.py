"""The checkout that these scripts lie in. Import this before `eddl`.

They then use its code, and not that of another checkout or of a wheel that happens to be installed.
"""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

sys.path.insert(1, str(ROOT))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
