/** @param {{payload?: string}} params */
function main({ payload }) {
  console.log(`hello ${payload}!`);
  return {};
}
