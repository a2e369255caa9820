/** @param {{payload: string | number}} params */
function main({ payload }) {
  const { length: count } = payload.toString().split(' ');
  console.log(`The message '${payload}' has ${count} words`);
  return { count };
}
