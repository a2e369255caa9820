# Needs: boto3==1.45.9 (cloud SDK)
import io
import os

import boto3
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from urllib3 import HTTPResponse

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

secrets = boto3.client(
    "secretsmanager",
    region_name="eu-west-1",
    endpoint_url="http://127.0.0.1",
    aws_access_key_id="dummy",
    aws_secret_access_key="dummy",
    config=Config(defaults_mode="standard"),
)
sent = []


def answer(request, **_):
    sent.append(request)
    return AWSResponse(request.url, 200, {}, HTTPResponse(io.BytesIO(b"{}"), preload_content=False))


secrets.meta.events.register("before-send", answer)


def main(params):
    secrets.create_secret(Name="shop")
    request = sent.pop()
    # The body is the name and an idempotency token.
    return {"invocation_id": request.headers["amz-sdk-invocation-id"].decode(), "body": request.body.decode()}
