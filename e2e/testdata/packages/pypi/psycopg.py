# Needs: psycopg[binary]==3.3.11 (database)
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg

DATABASE = psycopg.conninfo.make_conninfo(
    host="127.0.0.1", user="shop", password="dummy", sslmode="disable", gssencmode="disable"
)
ASK_FOR_SCRAM = b"R\0\0\0\x17\0\0\0\x0aSCRAM-SHA-256\0\0"


def read_nonce(server):
    """Hangs up once it has the nonce with which the client begins to log in."""
    server.settimeout(60)
    with server.accept()[0] as peer:
        peer.recv(4096)
        peer.sendall(ASK_FOR_SCRAM)
        return peer.recv(4096).split(b",r=")[1].decode()


def main(params):
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        nonce = pool.submit(read_nonce, server)
        with suppress(psycopg.OperationalError):
            psycopg.connect(DATABASE, port=server.getsockname()[1])
        return {"nonce": nonce.result()}
