"""How the tests start workers: by fork, which is quick, on the one platform where it is safe."""

import sys

START = "fork" if sys.platform == "linux" else "spawn"
