# Needs: httpx==0.29.0 (web)
import httpx

client = httpx.Client(base_url="http://127.0.0.1")


def main(params):
    request = client.build_request("POST", "/", files={"order": b"tea"})
    return {"boundary": request.headers["Content-Type"].split("boundary=")[1]}
