# Needs: shortuuid==1.0.13 (IDs)
import shortuuid

order_numbers = shortuuid.ShortUUID(alphabet="0123456789ABCDEF")


def main(params):
    return {"id": shortuuid.uuid(), "custom": order_numbers.random(length=24)}
