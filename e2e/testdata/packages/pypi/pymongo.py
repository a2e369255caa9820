# Needs: pymongo==4.20.0 (database)
from bson import ObjectId
from pymongo import MongoClient

client = MongoClient("mongodb://127.0.0.1/shop", connect=False)


def main(params):
    key = str(ObjectId())
    with client.start_session() as session:
        session_id = session.session_id["id"].hex()
    return {"object_id": key, "object_id_without_time": key[8:], "session_id": session_id}
