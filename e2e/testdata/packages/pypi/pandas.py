# Needs: pandas==3.1.2 (numerics)
import pandas as pd

orders = pd.DataFrame({"number": range(1000), "shop": [0, 1] * 500})


def main(params):
    return {
        "sample": str(orders.sample(8).number.tolist()),
        "by_shop": str(orders.groupby("shop").sample(4).number.tolist()),
    }
