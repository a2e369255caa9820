# Needs: websockets==17.4 (web)
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

uri = parse_uri("ws://127.0.0.1/")


def main(params):
    # An empty message is two fixed bytes and a random mask of four.
    masks = b"".join(Frame(Opcode.TEXT, b"").serialize(mask=True) for _ in range(4))
    return {"key": ClientProtocol(uri).connect().headers["Sec-WebSocket-Key"], "masks": masks.hex()}
