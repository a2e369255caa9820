// Needs: mysql2@3.27.0
const mysql = require('mysql2/promise');

const open = () => mysql.createPool({ uri: process.env.DATABASE_URL, allowPublicKeyRetrieval: true });

let pool = open();
const checked = pool.query('SELECT 1');

if (process.env.HOOKS.includes('beforeSnapshot')) exports.beforeSnapshot = () => checked.then(() => pool.end());
if (process.env.HOOKS.includes('afterRestore')) exports.afterRestore = () => { pool = open(); };

exports.main = async ({ n }) => {
  const [rows] = await pool.query('SELECT ? * 2 AS doubled', [n]);
  return rows[0];
};
