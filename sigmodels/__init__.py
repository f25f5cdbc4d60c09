"""The library behind Inkproof. It has no orchestrator and no web framework in it."""

import sys

from sigmodels.legacy_imports import LegacyModuleImporter

sys.meta_path.append(LegacyModuleImporter())
