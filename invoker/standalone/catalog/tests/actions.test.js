// The built-in actions answer as those of OpenWhisk's catalog do.
'use strict';

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const vm = require('node:vm');

const env = { __OW_API_HOST: 'http://host', __OW_NAMESPACE: 'team' };

function call(action, params) {
  const logs = [];
  const source = fs.readFileSync(path.join(__dirname, '..', `${action}.js`), 'utf8');
  const main = vm.runInNewContext(`${source}; main`, { process: { env }, console: { log: (line) => logs.push(line) } });
  return { result: JSON.parse(JSON.stringify(main(params))), logs };
}

for (const [action, params, result] of [
  ['samples/greeting', {}, { payload: 'Hello, stranger from somewhere!' }],
  ['samples/greeting', { payload: 'Ada', place: 'London' }, { payload: 'Hello, Ada from London!' }],
  ['samples/wordCount', { payload: 'a b  c' }, { count: 4 }],
  ['utils/cat', {}, { lines: [], payload: '' }],
  ['utils/cat', { lines: ['a', 1] }, { lines: ['a', 1], payload: 'a\n1' }],
  ['utils/echo', { a: [1] }, { a: [1] }],
  ['utils/head', { lines: ['a', 'b'] }, { lines: ['a'], num: 1 }],
  ['utils/head', { lines: ['a', 'b', 'c'], num: 2 }, { lines: ['a', 'b'], num: 2 }],
  ['utils/hosturl', {}, { url: 'http://host/api/v1/namespaces/team/actions' }],
  ['utils/hosturl', { trigger: true, path: 't' }, { url: 'http://host/api/v1/namespaces/team/triggers/t' }],
  ['utils/hosturl', { trigger: true, path: 'p/t' }, { error: 'triggers are not allowed in packages.' }],
  ['utils/hosturl', { web: true, path: 'a', ext: '.json' }, { url: 'http://host/api/v1/web/team/default/a.json' }],
  ['utils/hosturl', { web: true, path: 'p/a' }, { url: 'http://host/api/v1/web/team/p/a' }],
  ['utils/namespace', {}, { namespace: 'team' }],
  ['utils/smash', { $fieldName: 'f', a: 1 }, { f: { a: 1 } }],
  ['utils/smash', { a: 1 }, { error: "Expected an argument '$fieldName' of type 'string'." }],
  ['utils/sort', { lines: [9, 10] }, { lines: [10, 9], length: 2 }],
  ['utils/split', { payload: 'a\r\nb\nc' }, { lines: ['a', 'b', 'c'], payload: 'a\r\nb\nc' }],
  ['utils/split', { payload: 1.5, separator: '.' }, { lines: ['1', '5'], payload: 1.5 }],
]) {
  test(`${action} with ${JSON.stringify(params)}`, () => assert.deepEqual(call(action, params).result, result));
}

test('helloWorld only logs', () => assert.deepEqual(call('samples/helloWorld', { payload: 'Ada' }), { result: {}, logs: ['hello Ada!'] }));

test('date gives a time in ISO 8601', () => assert.match(call('utils/date', {}).result.date, /^\d{4}-\d\d-\d\dT[\d:.]{12}Z$/));
