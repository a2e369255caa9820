/** @param {{payload: string | number, separator?: string}} params */
function main({ payload, separator }) {
  return { lines: payload.toString().split(separator || /\r?\n/), payload };
}
