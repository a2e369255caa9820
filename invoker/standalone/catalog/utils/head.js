/** @param {{lines?: unknown[], num?: number}} params */
function main({ lines, num }) {
  num ||= 1;
  return { lines: (lines || []).slice(0, num), num };
}
