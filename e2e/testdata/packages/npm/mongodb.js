// Needs: mongodb@7.10.1 (database)
const { MongoClient, ObjectId, UUID } = require('mongodb');

const client = new MongoClient('mongodb://127.0.0.1/shop');

exports.main = async () => {
  const id = new ObjectId().toHexString();
  const session = client.startSession();
  const sessionId = session.id.id.toString('hex');
  await session.endSession();
  return { objectId: id, objectIdWithoutTime: id.slice(8), uuid: new UUID().toHexString(), sessionId };
};
