# Needs: paramiko==5.1.0 (crypto)
import paramiko

client = paramiko.SSHClient()
client.set_missing_host_key_policy(paramiko.RejectPolicy())


def main(params):
    return {
        "public_key": paramiko.ECDSAKey.generate().get_base64(),
        "salted_host": paramiko.HostKeys.hash_host("shop.test"),
    }
