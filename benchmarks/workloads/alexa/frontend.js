// Finds the skill that a sentence is meant for.
'use strict';

const { call } = require('../call.js');

/** @param {{utter: string}} params */
exports.main = ({ utter }) => {
  const [, skill, request = ''] = /^open (\w+)(?: to (.+))?$/.exec(utter) ?? [];
  return skill ? call('alexa-interact', { skill, request }) : { error: 'Start with "open" and a skill.' };
};
