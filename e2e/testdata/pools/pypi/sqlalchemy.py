# Needs: sqlalchemy==2.1.9 psycopg2-binary==2.9.13
import os

from sqlalchemy import create_engine, make_url, text


def open_engine():
    return create_engine(make_url(os.environ["DATABASE_URL"]).set(drivername="postgresql+psycopg2"))


engine = open_engine()
with engine.connect() as first:
    first.execute(text("SELECT 1"))

if "beforeSnapshot" in os.environ["HOOKS"]:

    def beforeSnapshot():
        engine.dispose()


if "afterRestore" in os.environ["HOOKS"]:

    def afterRestore():
        global engine
        engine = open_engine()


def main(args):
    with engine.connect() as connection:
        return {"doubled": connection.scalar(text("SELECT :n * 2"), {"n": args["n"]})}
