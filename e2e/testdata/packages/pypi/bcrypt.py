# Needs: bcrypt==5.1.0 (crypto)
import bcrypt


def main(params):
    hashed = bcrypt.hashpw(b"dummy", bcrypt.gensalt(4))
    assert bcrypt.checkpw(b"dummy", hashed)
    return {"hash": hashed.decode()}
