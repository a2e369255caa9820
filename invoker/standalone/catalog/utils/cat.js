/** @param {{lines?: unknown[]}} params */
function main({ lines }) {
  lines ||= [];
  return { lines, payload: lines.join('\n') };
}
