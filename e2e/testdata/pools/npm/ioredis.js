// Needs: ioredis@6.2.0
const Redis = require('ioredis');

const open = () => new Redis(process.env.DATABASE_URL);

let client = open();
const checked = client.ping();

if (process.env.HOOKS.includes('beforeSnapshot')) exports.beforeSnapshot = () => checked.then(() => client.quit());
if (process.env.HOOKS.includes('afterRestore')) exports.afterRestore = () => { client = open(); };

exports.main = async ({ n }) => {
  return { doubled: await client.eval('return ARGV[1] * 2', 0, n) };
};
