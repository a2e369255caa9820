# Needs: PyNaCl==1.6.2 (crypto)
from nacl.public import PrivateKey, SealedBox
from nacl.secret import SecretBox

box = SecretBox(bytes(32))
sealed = SealedBox(PrivateKey.from_seed(bytes(32)).public_key)


def main(params):
    return {
        "nonce": box.encrypt(b"hello").nonce.hex(),
        "sealed": sealed.encrypt(b"hello").hex(),
        "public_key": bytes(PrivateKey.generate().public_key).hex(),
    }
