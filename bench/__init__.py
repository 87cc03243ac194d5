"""yoso-bench's public API: the names in `__all__`, which `__init__.pyi` lists.

They load on first use, so that the command line and the figures start without torch.
"""

import lazy_loader

from bench.version import VERSION

__version__ = VERSION
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("pyg")  # or `import *` would need the extra
