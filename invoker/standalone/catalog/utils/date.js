/** @returns {{date: string}} */
function main() {
  return { date: new Date().toISOString() };
}
