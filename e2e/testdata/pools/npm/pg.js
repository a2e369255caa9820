// Needs: pg@8.23.1
const { Pool } = require('pg');

const open = () => new Pool({ connectionString: process.env.DATABASE_URL });

let pool = open();
const checked = pool.query('SELECT 1');

if (process.env.HOOKS.includes('beforeSnapshot')) exports.beforeSnapshot = () => checked.then(() => pool.end());
if (process.env.HOOKS.includes('afterRestore')) exports.afterRestore = () => { pool = open(); };

exports.main = async ({ n }) => {
  const { rows } = await pool.query('SELECT $1::int * 2 AS doubled', [n]);
  return rows[0];
};
