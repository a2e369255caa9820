// Finds the start below n with the longest Collatz sequence.

/** @param {number} start */
function steps(start) {
  let count = 0;
  for (let value = start; value !== 1; count++) {
    value = value % 2 === 0 ? value / 2 : 3 * value + 1;
  }
  return count;
}

/** @param {number} n */
function longest(n) {
  let best = 1;
  let most = 0;
  for (let start = 1; start < n; start++) {
    const count = steps(start);
    if (count > most) {
      best = start;
      most = count;
    }
  }
  return best;
}

/** @param {{n?: number | string}} params */
function main(params) {
  const n = Number(params.n ?? 2000);
  const start = longest(n);
  return { n, start, steps: steps(start) };
}

exports.main = main;
