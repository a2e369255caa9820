"""Reports its token, logs it and returns it. In between it runs the code of a fault, if there is one."""

import os
import sys
import urllib.request
from pathlib import Path

import fireworks_http


def main(params):
    token = params["token"]
    print("in", token, flush=True)
    vm = Path("/sys/class/dmi/id/product_uuid").read_text().strip()
    url = f"{params['url']}?token={token}&vm={vm}&id={os.environ['__OW_ACTIVATION_ID']}"
    if url.startswith("https:"):
        fireworks_http.get(url)
    else:
        urllib.request.urlopen(url).close()
    exec(params.get("code", ""), {})
    print("out", token, file=sys.stderr)
    return {"token": token, "id": os.environ["__OW_ACTIVATION_ID"]}
