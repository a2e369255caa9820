// Multiplies two square matrices. The answer weighs each cell of the product by its place.
'use strict';

/**
 * @param {number} n
 * @param {number} step
 */
function filled(n, step) {
  const rows = [];
  for (let i = 0; i < n; i++) {
    const row = [];
    for (let j = 0; j < n; j++) row.push((i * step + j * j) % 101);
    rows.push(row);
  }
  return rows;
}

/** @param {number} n */
function checksum(n) {
  const a = filled(n, 7);
  const b = filled(n, 13);
  let total = 0;
  for (let i = 0; i < n; i++) {
    for (let j = 0; j < n; j++) {
      let cell = 0;
      for (let k = 0; k < n; k++) cell += a[i][k] * b[k][j];
      total += cell * (i * n + j + 1);
    }
  }
  return total;
}

/** @param {{n: number}} params */
exports.main = ({ n }) => {
  const began = process.hrtime.bigint();
  const answer = checksum(n);
  return { answer, ms: Number(process.hrtime.bigint() - began) / 1e6 };
};
