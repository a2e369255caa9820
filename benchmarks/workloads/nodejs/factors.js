// Lists a number's divisors by trial division.
'use strict';

/** @param {number} n */
function divisors(n) {
  const low = [];
  const high = [];
  for (let d = 1; d * d <= n; d++) {
    if (n % d !== 0) continue;
    low.push(d);
    if (d * d !== n) high.push(n / d);
  }
  return low.concat(high.reverse());
}

/** @param {{n: number}} params */
exports.main = ({ n }) => {
  const began = process.hrtime.bigint();
  const answer = divisors(n);
  return { answer, ms: Number(process.hrtime.bigint() - began) / 1e6 };
};
