// One step of a sequence. It waits, as for a service, and adds its name to those of the steps before it.
'use strict';

/** @param {{name: string, ms: number, passed?: string[]}} params */
exports.main = async ({ name, ms, passed = [] }) => {
  await new Promise((resolve) => setTimeout(resolve, ms));
  return { passed: [...passed, name] };
};
