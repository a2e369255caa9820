// V8's own word on how a function is compiled. Tests put this before an action's code.
require('v8').setFlagsFromString('--allow-natives-syntax');
const status = new Function('f', 'return %GetOptimizationStatus(f)');
globalThis.optimised = (f) => (status(f) & 64) !== 0;
globalThis.baseline = (f) => (status(f) & 32768) !== 0;
