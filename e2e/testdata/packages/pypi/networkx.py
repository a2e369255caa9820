# Needs: networkx==3.6.1 (numerics)
import networkx as nx

ring = nx.cycle_graph(2)


def main(params):
    return {
        "edges": str(list(nx.gnm_random_graph(100, 8).edges)),
        "layout": str([point.tolist() for point in nx.random_layout(ring).values()]),
    }
