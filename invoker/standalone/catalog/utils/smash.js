/** @param {Record<string, unknown>} params */
function main({ $fieldName: field, ...others }) {
  return typeof field === 'string' ? { [field]: others } : { error: "Expected an argument '$fieldName' of type 'string'." };
}
