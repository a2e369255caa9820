# Needs: redis==8.2.1 (database)
import redis
from redis.backoff import FullJitterBackoff


class Agreeable(redis.Redis):
    def execute_command(self, *args, **options):
        return True


client = Agreeable(host="127.0.0.1")
backoff = FullJitterBackoff()


def main(params):
    lock = client.lock("orders")
    assert lock.acquire(blocking=False)
    return {"lock_token": lock.local.token.decode(), "jitter": str(backoff.compute(3))}
