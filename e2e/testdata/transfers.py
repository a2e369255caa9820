"""Uses each function of the pre-installed module: transfers.py SERVER FOLDER. transfers.js prints the same."""

import os
import sys
from http.client import IncompleteRead

from fireworks_http import Error, download, get, post, put, upload

server, folder = sys.argv[1:]
file = f"{folder}/file"

print(get(f"{server}/a é/../%2F?q=1#part", headers={"X-Key": "k"}).decode())
print(post(server, "é", headers={"User-Agent": "mine"}).decode())
print(put(server, b"").decode())
download(f"{server}/large", file)
print(upload(server, file).decode())
print(upload(server, file, method="POST").decode())
try:
    get(f"{server}/missing")
except Error as error:
    print(error.status, error, error.body.decode().strip())
try:
    upload("https://other.test/", file)
except Error as error:
    print(error.status, error)

outcomes = []
downloads = [(download, path, file) for path in ("cut", "short", "missing")]
for transfer, path, *rest in [(get, "cut"), (get, "short"), *downloads]:
    try:
        transfer(f"{server}/{path}", *rest)
        outcomes.append("succeeded")
    except (OSError, IncompleteRead):
        outcomes.append("failed")
print(*outcomes)
print(*os.listdir(folder), os.path.getsize(file))
