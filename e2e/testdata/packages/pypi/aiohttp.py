# Needs: aiohttp==3.14.5 (web)
import asyncio

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

routes = web.RouteTableDef()


@routes.post("/")
async def upload(request):
    await request.read()
    return web.Response(text=request.headers["Content-Type"].split("boundary=")[1])


@routes.get("/")
async def greet(request):
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    await socket.send_str(request.headers["Sec-WebSocket-Key"])
    await socket.close()
    return socket


async def visit():
    # An application belongs to one event loop.
    app = web.Application()
    app.add_routes(routes)
    async with TestClient(TestServer(app, host="127.0.0.1")) as client, client.ws_connect("/") as socket:
        key = await socket.receive_str()
        response = await client.post("/", data=aiohttp.FormData({"order": b"tea"}, default_to_multipart=True))
        return {"key": key, "boundary": await response.text()}


def main(params):
    return asyncio.run(visit())
