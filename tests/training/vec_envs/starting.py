"""How the tests start workers: by fork, which is quick, on the one platform where it is safe."""

import multiprocessing
import sys

CAN_FORK = sys.platform == "linux" and "fork" in multiprocessing.get_all_start_methods()
START = "fork" if CAN_FORK else "spawn"
