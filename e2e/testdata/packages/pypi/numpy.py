# Needs: numpy==2.2.6 (numerics)
import numpy as np

generator = np.random.default_rng()


def main(params):
    return {
        "generator": str(generator.normal(size=2).tolist()),
        "global": str(np.random.rand(2).tolist()),
        "spawned": generator.spawn(1)[0].bytes(16).hex(),
    }
