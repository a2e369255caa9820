// Needs: mongodb@7.10.1
const { MongoClient } = require('mongodb');

const open = () => new MongoClient(process.env.DATABASE_URL);

let client = open();
const checked = client.db().collection('things').findOne();

if (process.env.HOOKS.includes('beforeSnapshot')) exports.beforeSnapshot = () => checked.then(() => client.close());
if (process.env.HOOKS.includes('afterRestore')) exports.afterRestore = () => { client = open(); };

exports.main = async ({ n }) => {
  const [row] = await client.db().aggregate([{ $documents: [{ doubled: { $multiply: [n, 2] } }] }]).toArray();
  return row;
};
