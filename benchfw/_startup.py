"""`python -m benchfw` searches the working directory first, where a random.py would break it.

The package imports this before anything else, since `__main__` comes too late.
"""

import os
import sys

# While `python -m` looks for its module, argv[0] is "-m".
if sys.argv[:1] == ["-m"] and not sys.flags.safe_path:
    _module = sys.orig_argv[-len(sys.argv)]
    try:
        if _module in ("benchfw", "-mbenchfw") and sys.path[0] == os.getcwd():
            del sys.path[0]
    except FileNotFoundError:  # The directory has been deleted, so Python did not add it.
        pass
