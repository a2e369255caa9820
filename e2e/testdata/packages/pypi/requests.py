# Needs: requests==2.34.2 (web)
import requests

session = requests.Session()


def main(params):
    request = session.prepare_request(requests.Request("POST", "http://127.0.0.1/", files={"order": b"tea"}))
    return {"boundary": request.headers["Content-Type"].split("boundary=")[1]}
