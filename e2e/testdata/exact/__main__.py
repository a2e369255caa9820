"""Holds all the Python cases, so that they share one snapshot and Numba is loaded once."""

import compiled_code
import lost_write
import numpy as np
import observed_code

CASES = {"compiled code": compiled_code, "lost write": lost_write, "observed code": observed_code}


def main(args):
    if args.get("warm"):
        compiled_code.total(10)
        compiled_code.scale([1.0, 2.0, 3.0])
        compiled_code.rank(1, [1, 2, 3])
        lost_write.fill(np.zeros(100), 100, 100)
        return {}
    return CASES[args["case"]].run()
