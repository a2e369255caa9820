"""Writes files to /tmp and reads them back. The answer counts the bytes that came back as written."""

import os
import time


def main(params: dict[str, int]) -> dict[str, object]:
    began = time.perf_counter()
    files, size = params["files"], params["size"]
    folder = f"/tmp/disk-{os.getpid()}"
    os.mkdir(folder)
    for i in range(files):
        with open(f"{folder}/{i}", "wb") as out:
            out.write(bytes([i % 256]) * size)
    answer = 0
    for i in range(files):
        with open(f"{folder}/{i}", "rb") as back:
            if back.read() == bytes([i % 256]) * size:
                answer += size
        os.remove(f"{folder}/{i}")
    os.rmdir(folder)
    return {"answer": answer, "ms": (time.perf_counter() - began) * 1000}
