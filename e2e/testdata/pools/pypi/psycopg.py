# Needs: psycopg[binary]==3.3.9 psycopg-pool==3.3.3
import os

from psycopg_pool import ConnectionPool


def open_pool():
    return ConnectionPool(os.environ["DATABASE_URL"], open=True)


pool = open_pool()
with pool.connection() as first:
    first.execute("SELECT 1")

if "beforeSnapshot" in os.environ["HOOKS"]:

    def beforeSnapshot():
        pool.close()


if "afterRestore" in os.environ["HOOKS"]:

    def afterRestore():
        global pool
        pool = open_pool()


def main(args):
    with pool.connection() as connection:
        return {"doubled": connection.execute("SELECT %s::int * 2", [args["n"]]).fetchone()[0]}
