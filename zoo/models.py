"""In a checkout, stands in for the folder `models/`, which a wheel installs as `zoo/models/`."""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from models import *  # noqa: F403
else:
    _spec = spec_from_file_location(__name__, Path(__file__).resolve().parent.parent / "models" / "__init__.py")
    sys.modules[__name__] = module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules[__name__])
