// Needs: mysql2@3.27.0 (database)
const assert = require('node:assert');
const mysql = require('mysql2/promise');

const pool = mysql.createPool({ host: '127.0.0.1', user: 'shop', password: 'dummy' });

exports.main = () => {
  const query = pool.format('SELECT * FROM ?? WHERE name = ? AND id IN (?)', ['orders', "it's", [1, 2]]);
  assert.strictEqual(query, "SELECT * FROM `orders` WHERE name = 'it\\'s' AND id IN (1, 2)");
  return {};
};
