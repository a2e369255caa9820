# Needs: PyMySQL==1.2.4 (database)
import datetime

import pymysql

connection = pymysql.connect(host="127.0.0.1", user="shop", password="dummy", defer_connect=True)


def main(params):
    query = connection.cursor().mogrify("SELECT %s, %s IN %s", (datetime.date(2020, 1, 2), None, (1, 2)))
    assert query == "SELECT '2020-01-02', NULL IN (1,2)", query
    return {}
