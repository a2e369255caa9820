// Runs the code that a test sends, so that one snapshot serves many checks.
const state = {};

exports.main = (params) => new Function('params', 'state', 'require', params.code)(params, state, require);
