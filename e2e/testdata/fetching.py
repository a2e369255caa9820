"""Times one download as a VM's first act: through the host, or with the standard library over the tap and NAT."""

import os
import shutil
import ssl
import time
import urllib.request

import fireworks_http

# The NAT side has its best case: one authority, read before the snapshot.
opener = urllib.request.build_opener(
    urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=os.environ["CERTIFICATE"]))
)


def fetch(url, through_host):
    return len(fireworks_http.get(url) if through_host else opener.open(url).read())


def download(url, through_host):
    if through_host:
        fireworks_http.download(url, "/tmp/file")
    else:
        with open("/tmp/file", "wb") as file:
            shutil.copyfileobj(opener.open(url), file, 256 << 10)
    return os.path.getsize("/tmp/file")


def main(params):
    began = time.perf_counter()
    size = (download if params["toFile"] else fetch)(params["url"], params["throughHost"])
    return {"ms": (time.perf_counter() - began) * 1000, "size": size}
