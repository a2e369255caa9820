"""Reports its token, logs it and returns it. In between it runs the code of a fault, if there is one."""

import os
import sys
import urllib.request
from pathlib import Path


def main(params):
    token = params["token"]
    print("in", token, flush=True)
    vm = Path("/sys/class/dmi/id/product_uuid").read_text().strip()
    urllib.request.urlopen(f"{params['url']}?token={token}&vm={vm}").close()
    exec(params.get("code", ""), {})
    print("out", token, file=sys.stderr)
    return {"token": token, "id": os.environ["__OW_ACTIVATION_ID"]}
