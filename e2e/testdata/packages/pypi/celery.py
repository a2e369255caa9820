# Needs: celery==5.7.0 (cloud SDK)
from celery import Celery

app = Celery("shop", broker="memory://", backend="cache+memory://")


@app.task
def add(a, b):
    return a + b


def main(params):
    result = add.apply((40, 2))
    assert result.get() == 42
    # Workers send their replies to a queue with the name of the app's ID.
    return {"task_id": result.id, "reply_queue": app.oid}
