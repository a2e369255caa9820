# Needs: azure-storage-blob==12.31.1 (cloud SDK)
from azure.storage.blob import BlobLeaseClient, BlobServiceClient

service = BlobServiceClient(
    "http://127.0.0.1/shop", credential={"account_name": "shop", "account_key": "ZHVtbXk="}, retry_total=0
)
blob = service.get_blob_client("orders", "first")


class NotSent(Exception):
    pass


def hold_back(request):
    raise NotSent(request.http_request.headers["x-ms-client-request-id"])


def main(params):
    try:
        blob.delete_blob(raw_request_hook=hold_back)
    except NotSent as held:
        request_id = str(held)
    return {"request_id": request_id, "request_id_without_time": request_id[19:], "lease_id": BlobLeaseClient(blob).id}
