/** @returns {{namespace?: string}} */
function main() {
  const { __OW_NAMESPACE: namespace } = process.env;
  return { namespace };
}
