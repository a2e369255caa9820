/** @param {object} input */
function main(input) {
  return input;
}
