# Needs: fastapi==0.169.1 httpx==0.29.0 (web)
import asyncio

import httpx
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Order(BaseModel):
    count: int
    price: float


@app.post("/total")
def total(order: Order):
    return {"total": order.count * order.price}


async def post(order):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as client:
        return (await client.post("/total", json=order)).json()


def main(params):
    assert asyncio.run(post({"count": "4", "price": 10.5})) == {"total": 42}
    return {}
