/** @param {{name?: string, payload?: string, place?: string}} params */
function main({ name, payload, place }) {
  return { payload: `Hello, ${name || payload || 'stranger'} from ${place || 'somewhere'}!` };
}
